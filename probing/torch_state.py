"""Keeping a caller's settings of torch out of our results, and our work out of their state.

That state belongs to the whole process, so threads take turns at our work.
"""

import os
import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

_lock = threading.RLock()
_turn = threading.local()  # `taken` is set in the thread that holds the lock


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """Wait until no other thread is at our work. This may be nested, and serves as a decorator.

    torch's defaults and generators are global. So are the patches by which transformers builds a
    model on the `meta` device, and two loads that overlap leave those patches in place for good.

    Take the turn before a thread's first use of torch, which adopts the count of threads that was
    set last, and a bank's workers set 1. Take it before any file lock, and never in a thread that
    its holder waits for, such as those workers.
    """
    with _lock:
        outside, _turn.taken = has_turn(), True
        try:
            yield
        finally:
            _turn.taken = outside


def has_turn() -> bool:
    """Return whether this thread is inside `one_at_a_time`."""
    return getattr(_turn, "taken", False)


def _renew_lock() -> None:
    """Give a forked process a new lock, since it lacks any thread that holds the old one."""
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_renew_lock)


@contextmanager
def plain_torch() -> Iterator[None]:
    """Set torch as a fresh process has it: float32 on the CPU, with gradients and no autocast.

    Afterwards every setting, the thread count and the random generators are as they were found.
    It includes `one_at_a_time`, also serves as a decorator, and may be nested.
    """
    with one_at_a_time(), ExitStack() as undo:
        import torch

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
        _convolve_in_float32(undo)
        yield


def _multiply_in_float32(undo: ExitStack) -> None:
    """Make matrix products use full float32."""
    # torch has two ways to allow shorter floats, and the older fails once the newer is used.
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


def _convolve_in_float32(undo: ExitStack) -> None:
    """Turn off TF32 in cuDNN's convolutions and RNNs, where torch allows it by default."""
    import torch

    cudnn: Any = torch.backends.cudnn
    # torch 2.9 added a setting for each operation. The one older flag must agree with them, or
    # reading it fails, as it already does if the caller has set only the newer ones.
    operations = [cudnn.conv, cudnn.rnn] if hasattr(cudnn, "conv") else []
    for operation in operations:
        undo.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
    with suppress(RuntimeError):
        undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
        cudnn.allow_tf32 = False
    for operation in operations:
        operation.fp32_precision = "ieee"
