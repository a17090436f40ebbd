"""Early stopping for one trajectory, which serves every step budget along it."""

import math
from dataclasses import dataclass, field

from torch import Tensor

from probing.spec import Scores, Stop


@dataclass(frozen=True)
class Snapshot:
    step: int
    dev: Scores
    weights: dict[str, Tensor]


@dataclass(frozen=True)
class Ending:
    """Why a fit ended, and the weights that stand for it (none if it diverged)."""

    stop: Stop
    steps: int
    best: Snapshot | None
    curve: tuple[tuple[int, float], ...]


@dataclass
class Stopping:
    patience: int
    budgets: list[int | None]  # of the fits that have not ended
    best: Snapshot | None = None  # among epoch ends
    bad_epochs: int = 0
    curve: list[tuple[int, float]] = field(default_factory=list)

    def judge(self, now: Snapshot, *, epoch_end: bool) -> dict[int | None, Ending]:
        """The fits that end here, by budget. Between epoch ends, no other fit is affected."""
        if not math.isfinite(now.dev.loss):
            return self._end(self.budgets, Ending("diverged", now.step, None, tuple(self.curve)))
        best = now if self.best is None or now.dev.loss < self.best.dev.loss else self.best
        curve = [*self.curve, (now.step, now.dev.loss)]
        if epoch_end:
            self.best, self.curve = best, curve
            self.bad_epochs = 0 if best is now else self.bad_epochs + 1
            if self.bad_epochs >= self.patience:
                return self._end(self.budgets, Ending("patience", now.step, best, tuple(curve)))
        return self._end([now.step], Ending("budget", now.step, best, tuple(curve)))

    def _end(self, budgets: list[int | None], ending: Ending) -> dict[int | None, Ending]:
        ended = {budget: ending for budget in self.budgets if budget in budgets}
        self.budgets = [budget for budget in self.budgets if budget not in ended]
        return ended
