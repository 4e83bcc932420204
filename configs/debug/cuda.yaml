# @package _global_
# Errors then point at the line that caused them.
hydra:
  job:
    env_set:
      CUDA_LAUNCH_BLOCKING: "1"
trainer:
  detect_anomaly: true
