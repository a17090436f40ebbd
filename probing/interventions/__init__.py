"""Changing a model as it runs, to see what its behaviour rests on."""
