_target_: hpfilter_train.data.MixedMasking
rate: 0.15
max_length: 24
