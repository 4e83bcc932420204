# @package data.split
# The later months, in windows with the share `rate` of their cells hidden.
_target_: hpfilter_train.data.TimeSplit
rate: 0.1
train_months: 14
validation_months: 5
window: 48
seed: 0
