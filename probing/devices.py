"""The device that a user names: which one torch runs on, and whether work can fit there."""

import multiprocessing
import re
from functools import cache
from typing import TYPE_CHECKING, Annotated, TypeAlias

import psutil
from pydantic import BeforeValidator

from probing.errors import InputError
from probing.progress import say

if TYPE_CHECKING:
    import torch

Device: TypeAlias = "str | torch.device"

_KNOWN = re.compile(r"gpu|(cpu|cuda|mps)(:(0|[1-9][0-9]*))?")


def _spelt(device: object) -> str:
    if not _KNOWN.fullmatch(word := str(device)):
        raise InputError(
            f'{device!r:.80} is no device: use "cpu", "gpu", "cuda", one such as "cuda:1", or "mps"'
        )
    return word


DeviceWord = Annotated[str, BeforeValidator(_spelt)]  # well spelt, but perhaps on another machine


def resolve_device(device: Device) -> str:
    """Return torch's name for a device that is present: "cpu", "cuda:N" or "mps:0".

    "gpu" and "cuda" are torch's current card, except that joblib's workers share the cards out.
    """
    word = _spelt(device)
    kind, _, number = word.replace("gpu", "cuda").partition(":")
    if kind == "cpu":
        return kind
    import torch

    count = torch.cuda.device_count() if kind == "cuda" else torch.mps.device_count()
    if not count or not torch.get_device_module(kind).is_available():
        raise InputError(
            f'"{word}" was asked for, but torch sees no {kind.upper()} device here. '
            'Use device="cpu", or trainer=cpu for train.py'
        )
    if kind == "cuda" and not number:
        return f"cuda:{torch.cuda.current_device() or _worker_number() % count}"
    if int(number or 0) >= count:
        found = ", ".join(f"{kind}:{each}" for each in range(count))
        raise InputError(f'"{word}" was asked for, but torch sees only {found} here')
    return f"{kind}:{number or 0}"


@cache  # once a process
def tell_of_idle_gpu() -> None:
    """Say that there is a GPU, if there is. It is for work that is about to run on the CPU."""
    import torch

    if torch.cuda.device_count():  # which, unlike `is_available`, leaves CUDA usable after a fork
        say('This runs on the CPU. To use your GPU, give device="gpu", --device gpu or trainer=gpu')


def total_memory(device: str) -> int:
    """Return all the bytes that a device has, whether or not they are free now."""
    if not device.startswith("cuda"):
        return int(psutil.virtual_memory().total + psutil.swap_memory().total)
    import torch

    return torch.cuda.mem_get_info(device)[1]


def check_memory(needed: int, what: str, way_out: str, device: str = "cpu") -> None:
    """Refuse work that cannot fit. The system would kill the process for it, without a word."""
    if needed > (total := total_memory(device)):
        holder = device if device.startswith("cuda") else "this machine"
        raise InputError(
            f"{what} would take at least {needed / 1e9:,.1f} GB of memory, but {holder} has "
            f"{total / 1e9:,.1f} GB. {way_out}"
        )


def _worker_number() -> int:
    """Return this joblib worker's number from 0. Slurm and Ray show each job only its own cards."""
    worker = re.fullmatch(r"LokyProcess-(\d+)", multiprocessing.current_process().name)
    return int(worker[1]) - 1 if worker else 0
