_target_: hpfilter_train.models.GRUEncoder
width: 48
depth: 1
dropout: 0.0
