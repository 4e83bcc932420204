name: sensors
seed: 0
resume: null
init: null
trust: []
metrics: {}
schedule:
  warmup: 0.05
data:
  _target_: hpfilter_train.data.load_file
  path: /tmp/data/v2/station.csv
  max_series: 5000
  time: null
  id: null
  channels: null
  covariates: sun
  missing: null
  quality: null
  clear: null
  bad_bits: null
  where: null
  dates: null
  date_format: null
  merge_within: null
  decimal: null
  sheet: null
  normalize: standard
  kind: null
  bounds: null
  blend_rounds: 3
  window: 96
  batch_size: 8
  steps_per_epoch: 30
  validation_cells: 250000
  split:
    _target_: hpfilter_train.data.OwnGapSplit
    rate: 0.06
    max_length: null
    seed: 0
masking:
  _target_: hpfilter_train.data.OwnGapMasking
  rate: 0.1
  max_length: null
encoder:
  _target_: hpfilter_train.models.ConvEncoder
  width: 8
  depth: 2
  cycle: 4
  dropout: 0.2
head:
  _target_: hpfilter_train.models.SmoothingHead
  alpha: time
  weights: true
  prior: true
  orders:
  - 1
  - 2
loss:
  _target_: hpfilter_train.training.HiddenLoss
  kind: l1
  visible: 0.02
optimizer:
  _target_: torch.optim.AdamW
  lr: 0.008
  weight_decay: 0.3
  foreach: true
scheduler: {}
trainer:
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: 32-true
  max_epochs: 3
  max_steps: -1
  gradient_clip_val: 1.0
  accumulate_grad_batches: 1
  num_sanity_val_steps: 0
  deterministic: null
  enable_progress_bar: false
  enable_model_summary: false
  use_distributed_sampler: false
callbacks:
  normalization:
    _target_: hpfilter_train.training.NormalizationGuard
    max_mean: 3.0
    min_std: 0.1
    max_std: 10.0
    batches: 5
    sentinels: true
  loss:
    _target_: hpfilter_train.training.LossGuard
    min_loss: null
    max_loss: 1000.0
    spike: 100.0
    action: stop
    max_skips: 10
logger: {}
