# @package _global_
# Hewitt and Manning's probe, for target=tree_distance or tree_depth.
probe:
  _solver_: structural
  rank: 128
batch_size: 20 # sentences
seed: [73] # other seeds give the same UUAS within about 0.001
task:
  unit: type
