defaults:
  - checkpoints
  - _self_

normalization:
  _target_: hpfilter_train.training.NormalizationGuard
  max_mean: 3.0
  min_std: 0.1
  max_std: 10.0
  batches: 5
  sentinels: true
loss:
  _target_: hpfilter_train.training.LossGuard
  min_loss: null  # the loss's own bound, which is 0 for l1, l2 and huber; -inf for none
  max_loss: 1000.0
  spike: 100.0
  action: stop  # or skip, or warn
  max_skips: 10
