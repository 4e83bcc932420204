_target_: hpfilter_train.data.RunMasking
rate: 0.15
max_length: 24
