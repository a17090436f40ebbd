"""Making sure that a sweep's jobs will have the GPU that they ask for."""

import logging
from collections.abc import Iterable
from typing import Any

from omegaconf import open_dict

from probing.devices import resolve_device

log = logging.getLogger(__name__)

_SLURM_REQUESTS = "gpus_per_node", "gpus_per_task", "gres", "additional_parameters"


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
