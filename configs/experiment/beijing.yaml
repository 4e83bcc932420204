# @package _global_
defaults:
  - override /data: beijing
  - override /masking: cells
  - override /head: prior

encoder:
  width: 128
  dropout: 0.1
optimizer:
  lr: 0.004
  weight_decay: 0.1
trainer:
  max_epochs: 20
