# A linear warm-up over schedule.warmup, then a cosine. For any other: +scheduler._target_=torch.optim.lr_scheduler.NAME
{}
