defaults:
  - _training
  - _self_

_target_: hpfilter_train.data.load_physionet2012
path: ???
kind: plain  # the protocol scores the channels as they are
split:
  _target_: hpfilter_train.data.SeriesSplit
  rate: 0.1
  validation: 0.16
  test: 0.2
  seed: 0
window: 48
validation_cells: 1200000
