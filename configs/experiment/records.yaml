# @package _global_
# Many short series of one kind: patients, fields, heartbeats, days of load.
defaults:
  - override /data: records
  - override /masking: own_gaps
  - override /head: coupled
  - override /optimizer: muon

data:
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
