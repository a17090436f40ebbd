"""Overrides for quick runs, and the command for those that need a process of their own."""

import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
TRAIN = [sys.executable, REPOSITORY / "train.py"]
SYNTHETIC = ["corpus=synthetic", "corpus.train_words=200", "corpus.test_words=100"]
QUICK = [*SYNTHETIC, "stopping.max_steps=10", "seed=1"]
