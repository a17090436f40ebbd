# @package _global_
defaults: [decays, _self_]

optimizer:
  lr: 1e-4
