_target_: hpfilter_train.data.CellMasking
rate: 0.15
