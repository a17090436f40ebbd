"""Resolving the device that a user names to the one that torch runs on."""

import multiprocessing
import re
from typing import TYPE_CHECKING, Annotated, TypeAlias

from pydantic import BeforeValidator

from probing.errors import InputError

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


def _worker_number() -> int:
    """Return this joblib worker's number from 0. Slurm and Ray show each job only its own cards."""
    worker = re.fullmatch(r"LokyProcess-(\d+)", multiprocessing.current_process().name)
    return int(worker[1]) - 1 if worker else 0
