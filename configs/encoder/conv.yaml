_target_: hpfilter_train.models.ConvEncoder
width: 48
depth: 4
cycle: 4
growth: 2  # of the dilation, from block to block
dropout: 0.0
