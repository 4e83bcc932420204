# @package _global_
# On the bundled cube. For a file, add data=satellite or data=sensors, and data.path=FILE.
defaults:
  - override /data: sentinel2
  - override /masking: dates
  - override /encoder: gru
  - override /head: variational

data:
  batch_size: 16
  steps_per_epoch: 50
  validation_cells: 100000
