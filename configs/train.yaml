defaults:
  - _self_
  - split: null  # each data config picks its own
  - data: sentinel2
  - masking: clouds
  - encoder: conv
  - head: prior
  - loss: l1
  - optimizer: adamw
  - scheduler: default
  - trainer: default
  - callbacks: default
  - logger: wandb
  - experiment: sentinel2  # chooses the same groups as above, and sizes the network and the run
  - sweep: null
  - debug: null
  - override hydra/job_logging: none

name: ${hydra:runtime.choices.experiment}
seed: 0
resume: null  # a run folder to continue
init: null  # a run folder or checkpoint whose weights to start from
trust: []  # the modules from outside the package that resume and init may import
metrics: {}  # own torchmetrics, such as +metrics.r2._target_=torchmetrics.R2Score
schedule:
  warmup: 0.05  # with scheduler=default, the share of the steps before the learning rate peaks

hydra:
  output_subdir: null
  run:
    dir: runs/${name}/${now:%Y-%m-%d_%H-%M-%S-%f}
  sweep:
    # Without the experiment's name, which may differ between the jobs.
    dir: runs/sweeps/${now:%Y-%m-%d_%H-%M-%S-%f}
    subdir: ${hydra.job.num}
  help:
    app_name: hpfilter-train
