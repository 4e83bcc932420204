# @package data.split
# Whole acquisitions, in all series.
_target_: hpfilter_train.data.DateSplit
every: 5
offset: 0
months: null  # 3 holds out whole seasons
