# @package _global_
defaults:
  - override /data: satellite
  - override /masking: dates
  - override /head: auto
