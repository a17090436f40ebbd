"""The two Hydra entry points. Past them, code takes typed values and never a DictConfig."""
