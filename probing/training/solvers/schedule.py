"""When a descent should pay for a better preconditioner."""

from torch import Tensor

from probing.training.solvers.links import Link
from probing.training.solvers.preconditioners import Preconditioner, by_logit, separable

_REFRESH = 8  # steps between updates of the cheap one
_MOST_NUMBERS = 2**26  # in the Hessians of one descent


class Schedule:
    """For one path. It turns to exact Hessians once cheap steps have cost as much as those would.

    A weaker penalty is always harder, so from then on each descent turns to them early.
    """

    def __init__(self, rows: Tensor, scatter: Tensor) -> None:
        self.rows, self.scatter = rows, scatter
        self._hard_logits = 0  # how many logits have needed them at once
        self._exact_since: int | None = None
        self._spoilt = False  # by rounding, in this descent; trying again would only cost time

    def start(self) -> None:
        self._exact_since, self._spoilt = None, False

    def is_due(self, step: int) -> bool:
        if self._exact_since is None:
            return step % _REFRESH == 0
        return step >= 2 * self._exact_since + _REFRESH // 2

    def make(self, step: int, link: Link, second: Tensor, penalty: Tensor) -> Preconditioner:
        logits, width = second.shape[0] * second.shape[1], len(self.scatter)
        # In steps. A step is bound by memory until about 8 logits share it.
        price = width * logits / (8 + logits) / 6
        slow = step >= (_REFRESH if logits <= self._hard_logits else max(price, _REFRESH))
        self._exact_since = None
        if slow and logits * width**2 <= _MOST_NUMBERS and not self._spoilt:
            if found := by_logit(self.rows, link, second, penalty):
                self._hard_logits, self._exact_since = max(self._hard_logits, logits), step
                return found
            self._spoilt = True
        return separable(link, second, self.scatter, penalty)

    @property
    def is_exact(self) -> bool:
        return self._exact_since is not None
