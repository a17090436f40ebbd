# @package _global_
# A Slurm array with one task for each job. Needs the slurm extra.
defaults:
  - override /hydra/launcher: submitit_slurm

trainer:
  threads: 2

hydra:
  mode: MULTIRUN
  launcher:
    cpus_per_task: ${trainer.threads}
    mem_gb: ${if_fasttext:16,8} # a published FastText model takes about 12
    timeout_min: 720 # a job that runs out fails, and the same command carries on
