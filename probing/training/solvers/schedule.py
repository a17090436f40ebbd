"""Which preconditioner each label set of a descent gets, and when it is made anew."""

import math
from functools import cached_property

from torch import Tensor

from probing.training.solvers.links import Binary, Link
from probing.training.solvers.preconditioners import (
    ByLogit,
    Cheap,
    by_logit,
    expected_work,
    outlying,
    separable,
    with_outliers,
)
from probing.training.solvers.rows import TrainRows

_REFRESH = 8  # steps between updates, at least
_FADING = 0.8  # what a step leaves of the curvature that a row once had
_STEP_OVERHEAD = 10_000_000  # Python's, in multiplications
_MOST_NUMBERS = 2**26  # in the Hessians of one descent


class Schedule:
    """The preconditioners of the label sets along one path of strengths.

    A label set turns to Hessians once cheap steps have cost as much as those would. A weaker
    penalty is always harder, so it then starts each later descent with them.
    """

    def __init__(self, rows: TrainRows) -> None:
        self.rows = rows
        self._hard: set[int] = set()

    @cached_property
    def _outliers(self) -> Tensor:
        return outlying(self.rows)

    def start(self, link: Link, second: Tensor) -> None:
        self.live = list(range(len(second)))  # the label sets that still descend
        self._link, self._curvatures = link, link.own_curvature(second)
        self._cheap: Cheap | None = None  # for those without Hessians
        self._hessians: dict[int, ByLogit] = {}
        self._spent = 0.0  # on each of them so far, in multiplications
        self._due: dict[int, tuple[int, float]] = {}  # the step and the spending to wait for

    def keep(self, going: Tensor) -> None:
        self.live = [self.live[at] for at in going.tolist()]
        self._cheap = None if self._cheap is None else self._cheap[going]
        self._curvatures = self._curvatures[going]

    def update(self, step: int, second: Tensor, penalty: Tensor) -> list[int]:
        """Renew the preconditioners that are due. Return the places of those with new Hessians."""
        link, (label_sets, logits, _) = self._link, second.shape
        # A row that has lost its curvature often comes back, and would then block every step.
        self._curvatures = link.own_curvature(second).maximum(self._curvatures * _FADING)
        # A step is bound by memory until about 8 logits share it.
        work = 2 * len(self.rows) * len(self.rows.scatter) * (8 + label_sets * logits)
        self._spent += (work + _STEP_OVERHEAD) / label_sets
        if self._spent >= expected_work(self.rows, logits):
            self._hard.update(self.live)
        renewed = [at for at, own in enumerate(self.live) if self._is_due(own, step)]
        most_axes = math.isqrt(_MOST_NUMBERS // (label_sets * logits))
        for at in renewed:
            own = self.live[at]
            self._hessians.pop(own, None)  # to free its memory first
            made = by_logit(self.rows, self._curvatures[at], penalty[at, 0], most_axes)
            self._due[own] = step + max(_REFRESH, step // 2), self._spent + made.work
            if made.factors:
                self._hessians[own] = made
        if all(own in self._hessians for own in self.live):
            self._cheap = None
        elif self._cheap is None or step % _REFRESH == 0:
            self._cheap = separable(link, second, self.rows.scatter, penalty)
            if isinstance(link, Binary) and second.amin() < second.mean() / 2:
                self._cheap = with_outliers(self._cheap, self.rows, second, self._outliers)
        return [at for at in renewed if self.live[at] in self._hessians]

    def _is_due(self, label_set: int, step: int) -> bool:
        at_step, at_spending = self._due.get(label_set, (0, 0))
        return label_set in self._hard and step >= at_step and self._spent >= at_spending

    def precondition(self, gradient: Tensor) -> Tensor:
        newton = self._cheap(gradient) if self._cheap else gradient.clone()
        for at, own in enumerate(self.live):
            if own in self._hessians:
                newton[at] = self._link.centred(self._hessians[own](gradient[at]))
        return newton
