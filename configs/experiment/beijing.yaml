# @package _global_
defaults:
  - override /data: beijing
  - override /masking: cells
  - override /head: prior
