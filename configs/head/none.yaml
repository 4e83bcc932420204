# No smoothing: the control.
_target_: hpfilter_train.models.DirectHead
