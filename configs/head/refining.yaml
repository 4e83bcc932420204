# The prior head twice: the second starts from the fill of the first.
_target_: hpfilter_train.models.RefiningHead
dropout: 0.2
