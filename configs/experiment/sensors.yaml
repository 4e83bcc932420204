# @package _global_
defaults:
  - override /data: sensors
  - override /masking: own_gaps
  - override /head: prior

# Short, because a file's real sample size is its number of gaps: longer runs memorise them.
data:
  blend_rounds: 5
  batch_size: null
  steps_per_epoch: 80
encoder:
  width: 32
  dropout: 0.2
optimizer:
  lr: 0.008
  weight_decay: 0.3
trainer:
  max_epochs: 5
