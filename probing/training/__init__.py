"""Training probes on labelled vectors. Most modules here import torch."""
