_target_: hpfilter_train.training.Muon
lr: 0.008
weight_decay: 0.1
