defaults:
  - _file
  - _training
  - _self_

split:
  _target_: hpfilter_train.data.OwnGapSplit
  rate: 0.06
  max_length: null  # a number holds out single cells and runs up to it, in place of gaps like the file's own
  seed: 0
window: 96
