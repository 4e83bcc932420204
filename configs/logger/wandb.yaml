_target_: lightning.pytorch.loggers.WandbLogger
project: hpfilter-train
entity: null
name: null  # by default the overrides
group: null  # by default the sweep
tags: null
offline: false  # true stays offline even with credentials
