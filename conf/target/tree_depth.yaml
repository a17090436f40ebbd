# Each word's depth, as a squared norm. Needs probe=structural; target=depth is for other probes.
kind: tree_depth
