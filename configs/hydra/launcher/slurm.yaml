# Each job of a sweep is one SLURM task, which starts its own ranks.
defaults:
  - submitit_slurm
  - _self_

gpus_per_node: ${trainer.devices}
cpus_per_task: 4
mem_gb: 32
timeout_min: 1440
