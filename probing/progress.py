"""Progress bars for work that a person waits for, and word of how long it will take."""

import sys
from typing import Any

from tqdm import tqdm

from probing.printable import visible

LONG_SECONDS = 120  # work that takes less is not announced
_PACE_SECONDS = 5  # of work, from which the rest is judged
_LOG_SECONDS = 300  # between the lines that stand for a bar in a log


class _Bar(tqdm):  # type: ignore[type-arg]
    """A bar that says once, after its first seconds, if the rest of the work is long."""

    _judged = False

    def update(self, n: float | None = 1) -> bool | None:
        shown = super().update(n)
        if not (self._judged or self.disable) and (done := self.n - self.initial):
            spent, total = self.format_dict["elapsed"], self.total or 0
            self._judged, left = spent >= _PACE_SECONDS, spent * (total - self.n) / done
            if self._judged and left >= LONG_SECONDS:
                say(f"{self.desc}: about {in_words(left)} to go, at the pace so far")
        return shown


class _Lines(_Bar):
    """A bar for a log, which would keep every redraw. It writes a plain line now and then."""

    def update(self, n: float | None = 1) -> bool | None:
        if due := super().update(n):
            done = f"{self.n / self.total:.0%}" if self.total else f"{self.n:,} {self.unit}s"
            say(f"{self.desc}: {done} done")
        return due

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        """Draw nothing."""

    def clear(self, nolock: bool = False) -> None:
        """Erase nothing, as nothing was drawn."""


def progress_bar(description: str, total: int, unit: str, **options: Any) -> "tqdm[Any]":
    """Return a bar that shows after a second. A log gets a line every five minutes instead."""
    options |= {"desc": visible(description), "total": total, "unit": unit}
    # A notebook is known by its stream. That ipykernel has been imported says nothing.
    if sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel."):
        return _Bar(delay=1, mininterval=0.5, maxinterval=5, **options)
    options["leave"] = False
    return _Lines(delay=_LOG_SECONDS, mininterval=_LOG_SECONDS, miniters=1, **options)


def say(line: str) -> None:
    """Show a line above any bar. Unlike the log's news, it is seen in a notebook too."""
    tqdm.write(visible(line), file=sys.stderr)


def in_words(seconds: float) -> str:
    """Return a duration in the largest unit of which it has at least two."""
    for unit, size in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} seconds"
