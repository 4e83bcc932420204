# Arguments of lightning.Trainer. Add any other with +trainer.NAME=VALUE.
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
precision: 32-true
max_epochs: 10
max_steps: -1
gradient_clip_val: 1.0
accumulate_grad_batches: 1
num_sanity_val_steps: 0
deterministic: null
enable_progress_bar: true
enable_model_summary: false
use_distributed_sampler: false  # each rank draws its own batches
