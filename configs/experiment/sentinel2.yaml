# @package _global_
defaults:
  - override /data: sentinel2
  - override /masking: dates
  - override /head: weights
