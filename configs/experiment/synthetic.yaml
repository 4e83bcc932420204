# @package _global_
defaults:
  - override /data: synthetic
  - override /masking: dates
  - override /head: weights
