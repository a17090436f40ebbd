# Does the model use the labels? Erases them inside it, and meaningless labels as controls.
defaults: [all, _self_]

names: [ablation, ablation_control, probing]
# A control for each. A verdict takes 19.
seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18]
