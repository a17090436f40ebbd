# @package _global_
task:
  unit: [token, type]
stopping:
  max_steps: [1500, 3000, 6000, 12000, 24000]
