# @package data.split
# Single cells and runs.
_target_: hpfilter_train.data.CellSplit
rate: 0.1
max_length: 24
seed: 0
