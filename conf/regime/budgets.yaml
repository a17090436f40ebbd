# @package _global_
# The paper's grid is two products: this one, and decays.
stopping:
  max_steps: [1500, 3000, 6000, 12000, 24000, 96000, null]
