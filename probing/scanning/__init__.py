"""Cross-validated probing of many layers, with a permutation test and baselines."""
