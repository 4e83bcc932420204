# @package _global_
defaults:
  - override /data: etth1
  - override /masking: cells
  - override /encoder: gru
  - override /head: refining

masking:
  rate: 0.2
encoder:
  width: 96
  dropout: 0.2
optimizer:
  lr: 0.006
  weight_decay: 0.3
trainer:
  max_epochs: 30
