defaults:
  - _training
  - _self_

_target_: hpfilter_train.data.load_sentinel2
max_series: null
split:
  _target_: hpfilter_train.data.CloudSplit
  every: 5
  offset: 0
  months: null  # 3 holds out whole seasons
