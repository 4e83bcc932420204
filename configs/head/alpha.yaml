# Alpha at each time.
_target_: hpfilter_train.models.SmoothingHead
alpha: time
weights: false
prior: false
orders: [1, 2]
