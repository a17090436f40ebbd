defaults: [all, _self_]

names: [conditional, baseline]
