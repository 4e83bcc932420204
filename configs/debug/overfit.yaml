# @package _global_
# One batch with one mask, over and over. A model that works drives train/loss down.
trainer:
  overfit_batches: 1
  max_epochs: 200
data:
  batch_size: 4
  validation_cells: 5000
callbacks:
  loss:
    spike: null
