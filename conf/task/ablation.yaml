# Does the model use the labels? Erases them inside it, and as many random directions.
defaults: [all, _self_]

names: [ablation, ablation_control, probing]
seed: [0, 1, 2, 3, 4] # one random erasure for each
