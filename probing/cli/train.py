"""train.py: Hydra's config in, stored results out."""

import os
import signal
import sys
from contextlib import chdir
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException
from omegaconf import DictConfig, OmegaConf

from probing.cli.entry import CONFIG_PATH, spin_briefly


def _expand(path: object, *, _root_: DictConfig) -> str:
    """An absolute path, as a Ray worker starts in its node's folder and not in the command's."""
    folder = Path(_root_.hydra.runtime.cwd) / Path(str(path)).expanduser()
    if path is None or folder.is_file():  # Hydra would make its folders here before any check
        raise SystemExit(f"Error: paths.root={path} is not a folder")
    return str(folder)


OmegaConf.register_new_resolver("root_folder", _expand)


def train(config: DictConfig) -> float:
    """Run one job, and return the probing task's mean dev loss for sweepers that search."""
    from probing.cli.job import run_job  # not needed for --help

    try:
        with chdir(HydraConfig.get().runtime.cwd):  # for the config's other relative paths
            return run_job(config)
    except SystemExit as stop:
        # submitit reports nothing for a job that exits, and the sweep would lose the others too.
        if stop.code == 128 + signal.SIGTERM and "SUBMITIT_FOLDER" in os.environ:
            raise CompactHydraException("Cancelled. The same command carries on.") from None
        raise


def main() -> None:
    spin_briefly()
    try:
        hydra.main(config_path=CONFIG_PATH, config_name="train", version_base="1.3")(train)()
    except KeyboardInterrupt:
        print("\nInterrupted. The same command carries on from here.", file=sys.stderr)
        raise SystemExit(130) from None
