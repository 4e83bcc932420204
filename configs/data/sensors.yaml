defaults:
  - _file
  - _training
  - _self_

split:
  _target_: hpfilter_train.data.CellSplit
  rate: 0.1
  max_length: 24
  seed: 0
window: 96
