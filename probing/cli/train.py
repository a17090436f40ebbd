"""train.py: Hydra's config in, stored results out."""

import sys
from contextlib import chdir
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from probing.cli.entry import CONFIG_PATH, friendly_errors, prepare_output, spin_briefly
from probing.cli.failures import plain_errors
from probing.files import expand_home
from probing.printable import visible


def _expand(path: object, *, _root_: DictConfig) -> str:
    """Make `paths.root` absolute, as a Ray worker starts in another folder than the command."""
    with friendly_errors():
        folder = Path(_root_.hydra.runtime.cwd) / expand_home(str(path))
    if path is None or folder.is_file():  # Hydra would make its folders here before any check
        raise SystemExit(visible(f"Error: paths.root={path} is not a folder"))
    return str(folder)


def _if_fasttext(then: int, otherwise: int, *, _root_: DictConfig) -> int:
    """Choose a launcher's setting by whether any job of the sweep may read FastText vectors."""
    swept = [each for each in _root_.hydra.overrides.task if each.startswith("encoder=")]
    kinds = [OmegaConf.select(_root_, "encoder.kind", default=""), *swept]
    return then if any("fasttext" in kind or "glob(" in kind for kind in kinds) else otherwise


OmegaConf.register_new_resolver("root_folder", _expand)
OmegaConf.register_new_resolver("if_fasttext", _if_fasttext)


def train(config: DictConfig) -> float:
    """Run one job, and return the probing task's mean dev loss for sweepers that search."""
    from probing.cli.job import run_job  # not needed for --help

    prepare_output()  # of the job's log, and in a worker
    with chdir(HydraConfig.get().runtime.cwd):  # for the config's other relative paths
        return run_job(config)


def main() -> None:
    spin_briefly()
    with plain_errors("The same command carries on from here."):
        if "hydra/sweeper=basic" in sys.argv:
            from probing.cli.overrides import check_unfolded

            check_unfolded([each for each in sys.argv[1:] if not each.startswith("-")])
        hydra.main(config_path=CONFIG_PATH, config_name="train", version_base="1.3")(train)()
