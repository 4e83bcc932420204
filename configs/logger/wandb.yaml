_target_: lightning.pytorch.loggers.WandbLogger
project: ${oc.env:WANDB_PROJECT,hpfilter-train}
entity: null
name: ${oc.env:WANDB_NAME,null}  # by default the overrides
group: ${oc.env:WANDB_RUN_GROUP,null}  # by default the sweep
tags: null
offline: false  # true stays offline even with credentials
plots: null  # true also uploads plots of the observations; null does so only for the bundled and synthetic data
log_model: null  # true also uploads the best checkpoint, and all each epoch's too
