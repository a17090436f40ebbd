"""Keeping the last model loaded between the readings of one job. This imports no torch."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_held: ContextVar[list[object] | None] = ContextVar("held", default=None)


@contextmanager
def last_model_kept() -> Iterator[None]:
    """Keep a model that this thread opens until it opens another, or until the block ends.

    Nothing is loaded for vectors that are cached, and two models never take memory at once.
    """
    token = _held.set([])
    try:
        yield
    finally:
        release()
        _held.reset(token)


def is_keeping() -> bool:
    return _held.get() is not None


def hold(model: object) -> None:
    if (held := _held.get()) is not None:
        held[:] = [model]


def release() -> None:
    if held := _held.get():
        held.clear()
        gc.collect()  # a model holds reference cycles
