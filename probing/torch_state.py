"""Keeping a caller's settings of torch out of our results, and our work out of their state."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def plain_torch() -> Iterator[None]:
    """torch as a fresh process has it: float32 on the CPU, with gradients and no autocast.

    Afterwards every setting, the thread count and the random generators are as they were found.
    It also serves as a decorator, and may be nested.
    """
    import torch

    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())  # some imports draw from it
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if not torch.empty(0).is_cpu:  # only then, since this slows every operation
            undo.enter_context(torch.device("cpu"))
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.enable_grad())
        undo.enter_context(torch.autograd.set_detect_anomaly(False))  # a probe may diverge
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            undo.enter_context(torch.autocast(kind, enabled=False))
        if torch.are_deterministic_algorithms_enabled():  # kept wherever torch has such a kernel
            lenient = torch.is_deterministic_algorithms_warn_only_enabled()
            undo.callback(torch.use_deterministic_algorithms, True, warn_only=lenient)
            torch.use_deterministic_algorithms(True, warn_only=True)
        _multiply_in_float32(undo)
        yield


def _multiply_in_float32(undo: ExitStack) -> None:
    """torch has two ways to allow shorter floats, and the older fails once the newer is used."""
    import torch

    try:
        precision = torch.get_float32_matmul_precision()
    except RuntimeError:
        backends: Any = torch.backends
        for backend in backends.cuda.matmul, backends.mkldnn.matmul:
            undo.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
            backend.fp32_precision = "ieee"
        return
    if precision != "highest":
        undo.callback(torch.set_float32_matmul_precision, precision)
        torch.set_float32_matmul_precision("highest")
