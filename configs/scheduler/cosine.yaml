_target_: torch.optim.lr_scheduler.CosineAnnealingLR
interval: step
T_max: null  # by default the length of the run
eta_min: 0.0
