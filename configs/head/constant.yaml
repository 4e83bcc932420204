# One learned alpha.
_target_: hpfilter_train.models.SmoothingHead
alpha: constant
weights: false
prior: false
orders: [2]
