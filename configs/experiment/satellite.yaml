# @package _global_
defaults:
  - override /data: satellite
  - override /masking: dates
  - override /head: auto

# Short, because a site's real sample size is its number of dates: longer runs memorise them.
data:
  batch_size: 16
  steps_per_epoch: 50
  validation_cells: 100000
encoder:
  dropout: 0.2
trainer:
  max_epochs: 8
