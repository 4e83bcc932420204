defaults:
  - _training
  - _self_
  - override /split@_global_.split: time

_target_: hpfilter_train.data.load_beijing
path: ???
kind: plain  # the protocol scores the channels as they are
split:
  window: ${data.window}
  train_months: 28
  validation_months: 10
window: 24
