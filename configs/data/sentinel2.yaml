defaults:
  - _training
  - _self_
  - override /split@_global_.split: clouds

_target_: hpfilter_train.data.load_sentinel2
max_series: null
