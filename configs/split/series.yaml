# @package data.split
# Whole series, with the share `rate` of their cells hidden.
_target_: hpfilter_train.data.SeriesSplit
rate: 0.1
validation: 0.16
test: 0.2
seed: 0
