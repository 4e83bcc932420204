# @package _global_
defaults:
  - override /data: etth1
  - override /masking: cells
  - override /head: prior
