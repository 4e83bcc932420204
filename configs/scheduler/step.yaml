_target_: torch.optim.lr_scheduler.StepLR
interval: epoch
step_size: 3
gamma: 0.5
