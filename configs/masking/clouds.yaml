_target_: hpfilter_train.data.CloudMasking
rate: 0.15  # of the dates
