# @package _global_
# The paper's FastText sweep (its Figures 8 and 9).
defaults:
  - override /target: spacy_pos
  - override /encoder: fasttext

standardize: false # the paper reads the vectors as they are
optimizer:
  lr: [1e-4, 5e-5, 3e-5, 1e-5, 5e-6, 3e-6]
stopping:
  max_steps: 96000

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      probe.layers: 0,1,2
      probe.width: 10,20,40,80,160
