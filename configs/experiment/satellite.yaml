# @package _global_
defaults:
  - override /data: satellite
  - override /masking: clouds
  - override /head: prior

# Short, because a site's real sample size is its number of dates: longer runs memorise them.
data:
  blend_rounds: 4
  batch_size: 16
  steps_per_epoch: 50
  validation_cells: 100000
encoder:
  width: 32
  dropout: 0.2
optimizer:
  lr: 0.001
trainer:
  max_epochs: 4
