"""Weights & Biases runs for jobs and reports. With `logger=none`, wandb is never imported."""
