_target_: hpfilter_train.data.OwnGapMasking
rate: 0.1
max_length: null  # a number hides single cells and runs up to it, in place of gaps like the file's own
