# @package _global_
defaults:
  - override /data: physionet2012
  - override /masking: cells
  - override /head: prior
