# @package _global_
# A small grid on the bundled, model-labelled sample.
defaults:
  - override /corpus: sample

task:
  unit: [token, type]
optimizer:
  lr: [3e-3, 3e-4]
stopping:
  max_steps: [100, 300, 1000]
seed: [73, 421]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      lang: en,fr,es
      probe.layers: 0,1,2
