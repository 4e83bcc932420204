# @package data.split
# Acquisitions, in turn whole and under the cloud of another date.
_target_: hpfilter_train.data.CloudSplit
every: 5
offset: 0
months: null  # 3 holds out whole seasons
