defaults:
  - _training
  - _self_
  - override /split@_global_.split: time

_target_: hpfilter_train.data.load_etth1
path: ???
kind: plain  # the protocol scores the channels as they are
window: 48
split:
  window: ${data.window}
