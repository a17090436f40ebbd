"""train.py: Hydra's config in, stored results out."""

import os
import sys
from pathlib import Path

import hydra
from omegaconf import DictConfig, OmegaConf

from probing.cli.entry import CONFIG_PATH

OmegaConf.register_new_resolver("expanduser", lambda path: str(Path(str(path)).expanduser()))


def train(config: DictConfig) -> float:
    """Run one job, and return the probing task's mean dev loss for sweepers that search."""
    from probing.cli.job import run_job  # not needed for --help

    return run_job(config)


def main() -> None:
    # Idle OpenMP threads spin for milliseconds by default. Beside any other busy process, that
    # slows a loop of small operations a hundredfold. Read once, when torch is imported.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    try:
        hydra.main(config_path=CONFIG_PATH, config_name="train", version_base="1.3")(train)()
    except KeyboardInterrupt:
        print("\nInterrupted. The same command carries on from here.", file=sys.stderr)
        raise SystemExit(130) from None
