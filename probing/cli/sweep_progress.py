"""What a sweep has to do, and how far it has come. The result files tell, under any launcher."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Protocol

import numpy as np

from probing.core.records import Result
from probing.core.solvers import is_stepped
from probing.core.spec import trajectories
from probing.engine.estimate import STEP_OVERHEAD, UNLIMITED_STEPS, training_seconds
from probing.engine.execute import Plan, pending, representations
from probing.progress import LONG_SECONDS, in_words, say
from probing.store import Store
from probing.training.packing import USUAL_OUTPUTS, weight_count

POLL_SECONDS = 5
NEWS_SHARE, NEWS_SECONDS = 0.1, 600  # news waits for this share of the fits, or for this long
SOLVED_STEPS = 5_000  # a guess at what a solved probe costs


def distinct(plans: Sequence[Plan]) -> list[int]:
    """Return the numbers of the plans that ask for a fit that no earlier plan does."""
    seen: set[object] = set()
    kept = []
    for number, plan in enumerate(plans):
        wanted = {(plan.root, plan.keep_probes, fit.key) for fit in plan.fits}
        if not wanted <= seen:
            kept.append(number)
        seen |= wanted
    return kept


def outline(plans: Sequence[Plan]) -> str:
    fits = {fit.key for plan in plans for fit in plan.fits}
    todo = {fit.key for plan in plans for fit in pending(plan, plan.fits)}
    files = {each for plan in plans for each in plan.files(plan.fits)}
    total = sum(size for _, _, size, _ in files)
    missing = sum(size for _, _, size, cached in files if not cached)
    wait = ""
    if (seconds := _stepped_seconds(plans)) >= LONG_SECONDS:
        wait = f"\nTraining the MLPs: roughly {in_words(seconds)} on this machine"
    return (
        f"Jobs: {len(plans):,}\n"
        f"Fits: {len(fits):,} ({len(fits) - len(todo):,} finished, {len(todo):,} to train)\n"
        f"Feature cache: {total / 1e6:,.0f} MB ({missing / 1e6:,.0f} MB still to extract){wait}"
    )


def _stepped_seconds(plans: Sequence[Plan]) -> float:
    """Estimate the training of the MLPs that are left, on the CPU.

    A solved probe's time depends on its classes. Finding those may take a tagger minutes, so its
    job gives the estimate.
    """
    seconds, counted = 0.0, set[str]()
    for plan in (each for each in plans if each.trainer.accelerator == "cpu"):
        own = [fit for fit in plan.fits if is_stepped(fit) and fit.key not in counted]
        counted |= {fit.key for fit in own}
        if (todo := pending(plan, own)) and (read := representations(plan.fits)):
            size = plan.source_of(todo[0]).disk(read[0])[1]
            rows = size // (read[0].width * np.dtype(read[0].storage).itemsize)
            seconds += training_seconds(todo, rows, USUAL_OUTPUTS)
    return seconds


class SweepProgress:
    def __init__(self, plans: Sequence[Plan], now: float) -> None:
        # Each unfinished fit's share of the work, in weights times steps.
        self._costs: dict[tuple[Path | None, str], float] = {}
        todo = [(plan, fits) for plan in plans if (fits := pending(plan, plan.fits))]
        for plan, unfinished in todo:
            for fits in trajectories(unfinished):
                steps = max(fit.max_steps or UNLIMITED_STEPS for fit in fits)
                steps = steps if is_stepped(fits[0]) else SOLVED_STEPS
                share = steps * (weight_count(fits[0]) + STEP_OVERHEAD) / len(fits)
                self._costs |= {(plan.root, fit.key): share for fit in fits}
        self._first = todo[:1]
        self._stores = {root: Store(root) for root in {root for root, _ in self._costs} if root}
        self._left, self._start = len(self._costs), now
        self._told = now

    def news(self, now: float) -> str | None:
        """Return the fits done and the time left, if enough have finished and some remain."""
        stored: dict[Path | None, dict[str, Result]] = {
            root: store.read() for root, store in self._stores.items()
        }
        left = [cost for (root, key), cost in self._costs.items() if key not in stored[root]]
        new = self._left - len(left)
        due = new >= NEWS_SHARE * len(self._costs) or now - self._told >= NEWS_SECONDS
        if len(left) == len(self._costs):
            # The first extraction says nothing of the pace, and can outlast many banks.
            if not all(cached for plan, fits in self._first for *_, cached in plan.files(fits)):
                self._start = now
        elif left and new and due:
            self._left, self._told = len(left), now
            seconds = (now - self._start) * sum(left) / (sum(self._costs.values()) - sum(left))
            done, eta = len(self._costs) - len(left), timedelta(seconds=round(seconds))
            return f"Sweep: {done:,} of {len(self._costs):,} fits trained, about {eta} left"
        return None


class Watcher(Protocol):
    def news(self, now: float) -> str | None: ...


@contextmanager
def show_news(*watchers: Watcher) -> Iterator[None]:
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(POLL_SECONDS):
            for watcher in watchers:
                for line in (watcher.news(time.monotonic()) or "").splitlines():
                    say(line)

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
