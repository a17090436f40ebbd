# @package _global_
# The paper's long budgets on English, at its highest rate and at our default: 990 fits.
defaults:
  - override /target: spacy_pos

standardize: false # the paper reads the vectors as they are
task:
  unit: [token, type]
optimizer:
  lr: [1e-4, 1e-3]
stopping:
  max_steps: [24000, 96000, 1000000] # not null: a few fits creep on for many millions of steps
seed: [73, 421, 9973]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      probe.layers: 0,1,2
      probe.width: 10,20,40,80,160
