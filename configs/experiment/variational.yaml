# @package _global_
# On the bundled cube. For a file, add data=satellite or data=sensors, and data.path=FILE.
defaults:
  - override /data: sentinel2
  - override /masking: dates
  - override /encoder: gru
  - override /head: variational

callbacks:
  loss:
    min_loss: null  # a log density may have either sign
