# Does the model use the labels? Erases them inside it, and as many random directions.
defaults: [all, _self_]

names: [ablation, ablation_control, probing]
seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9] # a random erasure for each; two classes want about 20
