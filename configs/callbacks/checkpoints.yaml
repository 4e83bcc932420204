# A run needs both, so it gets them even where its callbacks leave them out.
best_checkpoint:
  _target_: hpfilter_train.training.BestCheckpoint
  monitor: val/mae
  mode: min
last_checkpoint:
  _target_: hpfilter_train.training.LastCheckpoint
