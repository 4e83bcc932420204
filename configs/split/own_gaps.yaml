# @package data.split
# Copies of the file's own gaps and outages.
_target_: hpfilter_train.data.OwnGapSplit
rate: 0.06
max_length: null  # a number holds out single cells and runs up to it instead
seed: 0
