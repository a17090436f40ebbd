"""Probing from Python: arrays in, DataFrames out. It needs no Hydra, W&B or network."""
