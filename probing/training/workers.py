"""The threads that train and score a bank's members."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from itertools import pairwise
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")

MAX_WORKERS = 8  # more would mostly wait for Python's lock; use a launcher for more cores


def _prepare() -> None:
    torch.get_num_threads()  # torch sets a new thread up on first use, which would undo the next
    torch.set_num_threads(1)
    # Decayed weights and dead units' moments become denormal, and CPUs are slow on those.
    torch.set_flush_denormal(True)


class Workers(ThreadPoolExecutor):
    """A pool of threads, each of which takes whole members and runs them on one core.

    The operations are too small to share out: torch's own threads would meet after each of them,
    and slow to a crawl beside any other busy process.
    """

    def __init__(self, device: torch.device) -> None:
        self.count = min(torch.get_num_threads(), MAX_WORKERS) if device.type == "cpu" else 1
        super().__init__(self.count, initializer=_prepare)


def numpy_on_one_thread() -> AbstractContextManager[object]:
    """Keep NumPy's own threads asleep. After a product they spin, and take the workers' cores."""
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1, user_api="blas")
    return limit


@cache  # finding them takes longer than training a small bank
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def split_evenly(items: Sequence[Item], count: int) -> list[Sequence[Item]]:
    """Split the items into at most `count` runs of about equal length, none of them empty."""
    count = min(count, len(items))
    ends = [len(items) * number // count for number in range(1, count + 1)]
    return [items[start:stop] for start, stop in pairwise([0, *ends])]
