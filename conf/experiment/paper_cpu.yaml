# @package _global_
# The part of the paper's grid that suits a laptop, with type controls too: 10,494 fits.
defaults: [paper, _self_]

seed: [73, 421]

hydra:
  sweeper:
    params:
      regime: cpu_budgets,cpu_decays
