# With encoder=transformer, our reading of the abstract of arXiv 2604.00048. Set alpha: series for its other variant.
_target_: hpfilter_train.models.SmoothingHead
alpha: time
weights: false
prior: false
orders: [2]
