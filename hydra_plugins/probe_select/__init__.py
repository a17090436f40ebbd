"""Hydra imports this at every start, in any program: keep it light."""
