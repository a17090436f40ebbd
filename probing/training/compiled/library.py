"""Loading the build that suits this CPU. ctypes releases the GIL while it runs."""

import ctypes
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch

from probing.training.compiled.build import HERE, VARIANTS, library_name

log = logging.getLogger(__name__)


class Job(ctypes.Structure):
    """The arguments of the compiled step. step.cpp describes the fields."""

    _fields_ = (
        *[(name, ctypes.c_int64) for name in ("members", "layers")],
        *[(name, ctypes.c_void_p) for name in ("sizes", "tensors", "rates", "decays", "targets")],
        ("classes", ctypes.c_int64),
        *[(name, ctypes.c_void_p) for name in ("table", "rows", "means", "factors")],
        *[(name, ctypes.c_int64) for name in ("examples", "batch", "steps_taken")],
    )


Kernel = Callable[[Job], bool]


def open_kernel(path: Path) -> Kernel:
    train = ctypes.CDLL(str(path)).train
    train.argtypes, train.restype = [ctypes.POINTER(Job)], ctypes.c_bool
    return train


@cache
def kernel() -> Kernel | None:
    """Return the compiled step, or None if it was not built here from these sources."""
    able = torch.backends.cpu.get_cpu_capability().lower()
    variant = able if able in VARIANTS else "default"
    try:
        found = open_kernel(HERE / library_name(variant))
    except OSError as error:
        log.debug("%s", error)
        log.info(
            "MLPs train as torch stacks, since the faster compiled step is not built. With a C++ "
            "compiler: python -m probing.training.compiled.build"
        )
        return None
    log.info("MLPs train with the compiled step (%s)", variant)
    return found
