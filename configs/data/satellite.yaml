defaults:
  - _file
  - _training
  - _self_

split:
  _target_: hpfilter_train.data.CloudSplit
  every: 5
  offset: 0
  months: null  # 3 holds out whole seasons
