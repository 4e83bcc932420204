defaults:
  - _training
  - _self_
  - override /split@_global_.split: dates

_target_: hpfilter_train.data.make_synthetic
series: 512
length: 120
channels: 3
gaps: 0.3
outliers: 0.08
noise: 0.1
seed: 0
