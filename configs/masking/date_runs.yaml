_target_: hpfilter_train.data.DateRunMasking
rate: 0.2
max_length: 12
