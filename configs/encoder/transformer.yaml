_target_: hpfilter_train.models.TransformerEncoder
width: 48
depth: 2
heads: 2
reach: 48
dropout: 0.0
