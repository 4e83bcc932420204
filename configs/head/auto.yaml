# Validation mixes the weights and prior heads, a one-alpha smoother and linear interpolation.
_target_: hpfilter_train.models.AutoHead
