# @package _global_
defaults:
  - override /data: sentinel2
  - override /masking: clouds
  - override /head: prior
  - override /optimizer: muon

data:
  blend_rounds: 2
  batch_size: 16
  steps_per_epoch: 40
  validation_cells: 100000
masking:
  rate: 0.35
encoder:
  width: 32
  dropout: 0.2
optimizer:
  lr: 0.003
trainer:
  max_epochs: 8  # all pixels share the noise of a date, which a longer run learns by heart
