names: [probing, control_task, control_function]
unit: token # or type: what a control's random draw belongs to
seed: 0 # of the controls, and of the online code's order
baseline_layer: 0 # of conditional probing
