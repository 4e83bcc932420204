# @package _global_
defaults:
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    direction: minimize  # the validation MAE
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0
    # A range on the command line replaces or adds to these, and a single value fixes one.
    params:
      optimizer.lr: tag(log, interval(3e-4, 1e-2))
      optimizer.weight_decay: tag(log, interval(1e-3, 1.0))
      masking.rate: interval(0.05, 0.4)
