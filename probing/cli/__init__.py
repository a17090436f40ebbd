"""The commands. Past them, code takes typed values and never a DictConfig."""
