# @package _global_
# Synthetic data with a known I(T;R), on which each criterion's choice can be judged.
defaults:
  - override /corpus: synthetic
  - override /task: with_codelength

standardize: false # as in the paper, whose criteria this tests
task:
  unit: [token, type]
optimizer:
  lr: [1e-2, 1e-3]
  weight_decay: [0, 0.01]
stopping:
  max_steps: [300, 3000]
seed: [73, 421]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      corpus.signal: 0,1,2,4
      probe.layers: 0,1,2
      probe.width: 4,16,64
