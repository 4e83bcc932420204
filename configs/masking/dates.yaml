_target_: hpfilter_train.data.DateMasking
rate: 0.15
