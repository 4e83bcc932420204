_target_: hpfilter_train.training.HiddenLoss
kind: l2
visible: 0.02
