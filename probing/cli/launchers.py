"""Setting up Hydra's launchers: a GPU for each job that asks, and workers that end in time."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterable
from typing import Any

from hydra.plugins.launcher import Launcher
from omegaconf import open_dict

from probing.devices import resolve_device

log = logging.getLogger(__name__)

_SLURM_REQUESTS = "gpus_per_node", "gpus_per_task", "gres", "additional_parameters"
POLL_SECONDS = 0.5


def secure_gpus(launcher: Any, devices: Iterable[str]) -> None:
    """Reserve a GPU for each job on a cluster, or check that this machine has the devices.

    A login node often has no GPU, so a cluster's jobs each check their own node.
    """
    devices = set(devices)
    reserve = {"SlurmLauncher": _reserve_on_slurm, "RayLauncher": _reserve_on_ray}.get(
        type(launcher).__name__
    )
    if reserve is None:
        for device in devices:
            resolve_device(device)
    elif any(device.startswith(("gpu", "cuda")) for device in devices) and reserve(launcher):
        log.info("Each job reserves one GPU")


def _reserve_on_slurm(launcher: Any) -> bool:
    """Ask for one GPU unless the user has asked in their own way, and return whether we did."""
    given = {key: launcher.params.get(key) for key in _SLURM_REQUESTS}
    if any("gpu" in f"{key} {value}" for key, value in given.items() if value is not None):
        return False
    launcher.params["gpus_per_node"] = 1
    return True


def _reserve_on_ray(launcher: Any) -> bool:
    """Ask for one GPU unless the user has set `num_gpus`, and return whether we did."""
    with open_dict(launcher.ray_cfg.remote) as remote:
        if "num_gpus" in remote:
            return False
        remote["num_gpus"] = 1
    return True


def tie_workers(launcher: Launcher) -> None:
    """End joblib's workers with their command. Left alone, they train on and idle for minutes."""
    # Hydra's launcher hands these to joblib.Parallel, but its config has no key for them.
    if (options := getattr(launcher, "joblib", None)) is not None:
        options.update(initializer=end_with, initargs=(os.getpid(),))


def end_with(parent: int) -> None:
    def watch() -> None:
        while True:
            # In training the first signal only saves a checkpoint and ends the job, so they go on.
            if os.getppid() != parent:
                os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(POLL_SECONDS)

    if os.name == "posix":  # Windows gives an orphan no new parent
        threading.Thread(target=watch, daemon=True).start()
