# Alpha for each series and channel.
_target_: hpfilter_train.models.SmoothingHead
alpha: series
weights: false
prior: false
orders: [1, 2]
