kind: wandb
project: probe-select
entity: null # your default entity
offline: false # true needs no login; upload later with `wandb sync`
settings: false # analyze.py only: also one light run for each setting
