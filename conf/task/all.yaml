names: [probing, control_task, control_function]
unit: token # the controls: token, type, shuffled or shuffled_groups
seed: 0 # of the controls, and of the online code's order; with a list, intervals cover the draw
baseline_layer: 0 # of conditional probing
