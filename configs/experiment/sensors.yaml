# @package _global_
defaults:
  - override /data: sensors
  - override /masking: mixed
  - override /head: auto
