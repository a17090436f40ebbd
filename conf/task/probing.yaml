defaults: [all, _self_]

names: [probing]
