defaults:
  - _training
  - _self_

_target_: hpfilter_train.data.load_etth1
path: ???
kind: plain  # the protocol scores the channels as they are
split:
  _target_: hpfilter_train.data.TimeSplit
  rate: 0.1
  train_months: 14
  validation_months: 5
  window: ${data.window}
  seed: 0
window: 48
