_target_: probing.MLP
layers: 1 # hidden ReLU layers; 0 is linear
width: 40
