_target_: torch.optim.lr_scheduler.OneCycleLR
interval: step
max_lr: ${optimizer.lr}
pct_start: 0.3
