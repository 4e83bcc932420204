# Alpha, weights and a prior mean, with learned filters that tie the channels to each other.
_target_: hpfilter_train.models.CoupledHead
lags: null  # by default, more the fewer channels there are
group: 40  # more channels are cut into groups of correlated ones
