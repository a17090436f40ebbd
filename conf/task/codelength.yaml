defaults: [all, _self_]

names: [codelength]
