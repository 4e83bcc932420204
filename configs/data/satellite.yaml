defaults:
  - _file
  - _training
  - _self_
  - override /split@_global_.split: clouds
