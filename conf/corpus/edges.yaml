# jiant's edge-probing JSON Lines: lang.path is a file, or a folder with one for each split.
kind: edges
split_seed: 0
