_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
monitor: val/mae
factor: 0.5
patience: 2
