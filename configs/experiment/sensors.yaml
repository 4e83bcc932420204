# @package _global_
defaults:
  - override /data: sensors
  - override /masking: own_gaps
  - override /head: coupled
  - override /optimizer: muon

data:
  features: [cycles, stations]
  blend_rounds: 2
  batch_size: null
  steps_per_epoch: null
masking:
  rate: 0.2
encoder:
  width: 64
  growth: 3
  dropout: 0.1
trainer:
  max_epochs: 18
