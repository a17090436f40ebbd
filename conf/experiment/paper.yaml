# @package _global_
# The whole grid of Zhu and Rudzicz (2020): 23,760 fits.
defaults:
  - override /target: spacy_pos

standardize: false # the paper reads the vectors as they are
stopping:
  least_gain: 0 # any gain renews the paper's patience
optimizer:
  lr: [1e-4, 5e-5, 3e-5, 1e-5, 5e-6, 3e-6]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      lang: en,fr,es
      regime: budgets,decays
      probe.layers: 0,1,2
      probe.width: 10,20,40,80,160
