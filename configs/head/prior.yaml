# Alpha, weights, and a prior mean to return to in long gaps.
_target_: hpfilter_train.models.SmoothingHead
alpha: time
weights: true
prior: true
orders: [1, 2]
