# Stacks the weights and prior heads, a plain smoother and linear interpolation.
_target_: hpfilter_train.models.AutoHead
