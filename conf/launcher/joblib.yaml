# @package _global_
# Jobs side by side on one machine. Needs the joblib extra.
defaults:
  - override /hydra/launcher: joblib

trainer:
  progress: false # the workers' bars would overwrite each other

hydra:
  mode: MULTIRUN
  launcher:
    n_jobs: 2 # joblib divides the cores among them; each holds a bank in memory
    batch_size: 1 # after a few finished jobs, `auto` would hand one worker many long ones
