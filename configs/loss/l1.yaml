_target_: hpfilter_train.training.HiddenLoss
kind: l1
visible: 0.02
