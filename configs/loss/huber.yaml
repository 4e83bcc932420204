_target_: hpfilter_train.training.HiddenLoss
kind: huber
delta: 0.3
visible: 0.02
