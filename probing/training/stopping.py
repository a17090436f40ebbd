"""Early stopping for one trajectory, which serves every step budget along it."""

import math
from dataclasses import dataclass, field

from torch import Tensor

from probing.core.records import Scores, Stop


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
    """The state of early stopping, which is judged on dev loss."""

    patience: int
    budgets: list[int | None]  # of the fits that have not ended
    least_gain: float = 0.0  # of the fit that has no budget
    best: Snapshot | None = None  # among epoch ends
    bad_epochs: int = 0
    curve: list[tuple[int, float]] = field(default_factory=list)
    loss_to_beat: float = math.inf  # the dev loss that next counts as a gain of `least_gain`
    stalled_epochs: int = 0  # since the last such gain

    def judge(self, now: Snapshot, *, epoch_end: bool) -> dict[int | None, Ending]:
        """Return the fits that end here, by budget. Between epoch ends, no other is affected."""
        if not math.isfinite(now.dev.loss):
            return self._end(self.budgets, Ending("diverged", now.step, None, tuple(self.curve)))
        best = now if self.best is None or now.dev.loss < self.best.dev.loss else self.best
        curve = [*self.curve, (now.step, now.dev.loss)]
        out_of_patience: list[int | None] = []
        if epoch_end:
            self.best, self.curve = best, curve
            self.bad_epochs = 0 if best is now else self.bad_epochs + 1
            self._count_stalled(now.dev.loss)
            if self.bad_epochs >= self.patience:
                out_of_patience = self.budgets
            elif self.stalled_epochs >= self.patience:
                out_of_patience = [None]
        ended = self._end(out_of_patience, Ending("patience", now.step, best, tuple(curve)))
        return ended | self._end([now.step], Ending("budget", now.step, best, tuple(curve)))

    def _count_stalled(self, loss: float) -> None:
        """Count epochs without a real gain. On separable labels the loss creeps down for ever."""
        if loss < self.loss_to_beat:
            self.loss_to_beat, self.stalled_epochs = loss - self.least_gain, 0
        else:
            self.stalled_epochs += 1

    def _end(self, budgets: list[int | None], ending: Ending) -> dict[int | None, Ending]:
        ended = {budget: ending for budget in self.budgets if budget in budgets}
        self.budgets = [budget for budget in self.budgets if budget not in ended]
        return ended
