# @package _global_
# One Ray task for each job, locally or at RAY_ADDRESS. Needs the ray extra.
defaults:
  - override /hydra/launcher: ray

trainer:
  threads: 2

hydra:
  mode: MULTIRUN
  launcher:
    ray:
      init:
        include_dashboard: false
        object_store_memory: null # a running cluster refuses the value that the plugin would set
      remote:
        num_cpus: ${trainer.threads}
