defaults:
  - _file
  - _training
  - _self_
  - override /split@_global_.split: own_gaps

_target_: hpfilter_train.data.load_records
path: null  # by default the bundled spoken vowels
features: [position]
window: null
