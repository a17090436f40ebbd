# @package _global_
optimizer:
  weight_decay: [0.01, 0.1, 1.0]
stopping:
  max_steps: 24000
