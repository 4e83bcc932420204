# Alpha at each time, and a weight for each observation.
_target_: hpfilter_train.models.SmoothingHead
alpha: time
weights: true
prior: false
orders: [1, 2]
