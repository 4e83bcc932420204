# @package _global_
defaults:
  - override /data: sensors
  - override /masking: mixed
  - override /head: auto

encoder:
  width: 64
  dropout: 0.2
optimizer:
  lr: 0.006
  weight_decay: 0.3
trainer:
  max_epochs: 15
