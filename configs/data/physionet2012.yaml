defaults:
  - _training
  - _self_
  - override /split@_global_.split: series

_target_: hpfilter_train.data.load_physionet2012
path: ???
kind: plain  # the protocol scores the channels as they are
window: 48
validation_cells: 1200000
