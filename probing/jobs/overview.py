"""Several jobs taken together: what they would do, and how far they have come."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from probing.jobs.execute import pending
from probing.jobs.plan import Plan, representations
from probing.spec import trajectories
from probing.store import Store
from probing.training.packing import weight_count

log = logging.getLogger(__name__)

POLL_SECONDS = 5
STEP_OVERHEAD = 10_000  # a step's fixed cost, in weights
UNLIMITED_STEPS = 200_000  # a guess at when patience ends a fit


def distinct(plans: Sequence[Plan]) -> list[int]:
    """The numbers of the plans that ask for a fit that no earlier plan does."""
    seen: set[object] = set()
    kept = []
    for number, plan in enumerate(plans):
        wanted = {(plan.job.paths.root, plan.job.save_probes, fit.key) for fit in plan.fits}
        if not wanted <= seen:
            kept.append(number)
        seen |= wanted
    return kept


def outline(plans: Sequence[Plan]) -> str:
    fits = {fit.key for plan in plans for fit in plan.fits}
    todo = {fit.key for plan in plans for fit in pending(plan, plan.fits)}
    files = {
        (representation, *plan.source.disk(representation))
        for plan in plans
        for representation in representations(plan.fits)
    }
    total = sum(size for _, _, size, _ in files)
    missing = sum(size for _, _, size, cached in files if not cached)
    return (
        f"Jobs: {len(plans):,}\n"
        f"Fits: {len(fits):,} ({len(fits) - len(todo):,} finished, {len(todo):,} to train)\n"
        f"Feature cache: {total / 1e6:,.0f} MB ({missing / 1e6:,.0f} MB still to extract)"
    )


def _costs(plans: Sequence[Plan]) -> dict[tuple[Path, str], float]:
    """Each unfinished fit's share of the work, in weights times steps."""
    costs = {}
    for plan in plans:
        for fits in trajectories(pending(plan, plan.fits)):
            steps = max(fit.max_steps or UNLIMITED_STEPS for fit in fits)
            share = steps * (weight_count(fits[0]) + STEP_OVERHEAD) / len(fits)
            costs.update({(plan.job.paths.root, fit.key): share for fit in fits})
    return costs


@contextmanager
def show_progress(plans: Sequence[Plan]) -> Iterator[None]:
    """Log the fits done and the time left. It watches the result files, so any launcher works."""
    costs, start, stop = _costs(plans), time.monotonic(), threading.Event()

    def watch() -> None:
        stores = {root: Store(root) for root, _ in costs}
        left = costs
        while left and not stop.wait(POLL_SECONDS):
            stored = {root: store.read() for root, store in stores.items()}
            now = {
                (root, key): cost for (root, key), cost in left.items() if key not in stored[root]
            }
            if 0 < len(now) < len(left):
                to_go = sum(now.values())
                seconds = (time.monotonic() - start) * to_go / (sum(costs.values()) - to_go)
                done, eta = len(costs) - len(now), timedelta(seconds=round(seconds))
                log.info(f"Sweep: {done:,} of {len(costs):,} fits trained, about {eta} left")
            left = now

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
