# @package _global_
# One epoch, with the time of each hook in the run folder's fit-profile.txt.
trainer:
  max_epochs: 1
  profiler:
    _target_: lightning.pytorch.profilers.SimpleProfiler
    filename: profile
