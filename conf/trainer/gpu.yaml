defaults: [cpu, _self_]

accelerator: gpu
