defaults: [all, _self_]

names: [control_function]
