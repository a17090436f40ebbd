defaults: [all, _self_]

names: [probing, control_task, control_function, codelength]
