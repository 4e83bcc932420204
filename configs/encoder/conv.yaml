_target_: hpfilter_train.models.ConvEncoder
width: 48
depth: 4
cycle: 4
dropout: 0.0
