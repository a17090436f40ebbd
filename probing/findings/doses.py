"""Whether a probe's direction steers a behaviour more than control directions of equal cost."""

from dataclasses import dataclass
from functools import cached_property
from math import nan

import numpy as np

from probing.core.examples import Floats
from probing.core.interventions import FEWEST_CONTROLS, Steered
from probing.core.records import Result
from probing.findings.intervals import SIGNIFICANT, UNKNOWN, Estimate, Tally, estimate

COSTLY = 0.5  # nats a token of neutral text, from which a dose is said to damage the model
MORE_REPEATS = 0.25  # of the generated tokens, beyond those of the model left alone


@dataclass(frozen=True, eq=False)
class Doses:
    """The changes in a behaviour under each dose of a probe's direction, and of its controls."""

    result: Result

    @property
    def steered(self) -> Steered:
        assert self.result.steered
        return self.result.steered

    @property
    def strengths(self) -> tuple[float, ...]:
        return self.steered.strengths

    @property
    def slope(self) -> Estimate:
        """The change in the behaviour for each unit of strength."""
        return self._mean(self._slope_sums[0])

    @property
    def control_slopes(self) -> Floats:
        """The size of each control's slope, up or down."""
        return np.asarray(np.abs(self._slope_sums[1:].sum(1)) / sum(self.steered.counts))

    @property
    def has_controls(self) -> bool:
        enough = len(self.steered.controls) >= FEWEST_CONTROLS
        return enough and self.steered.probe_p_value is not None

    @property
    def decodable(self) -> bool:
        return (self.steered.probe_p_value or 1) <= SIGNIFICANT

    @property
    def rivals(self) -> int:
        """How many controls have as steep a slope as the probe's direction."""
        return int(np.sum(self.control_slopes >= abs(self.slope.value) * (1 - 1e-6)))

    @property
    def p_value(self) -> float:
        return (1 + self.rivals) / (1 + len(self.steered.controls)) if self.has_controls else nan

    @property
    def steers(self) -> bool:
        moves = self.slope.low > 0 or self.slope.high < 0
        return self.decodable and moves and self.p_value <= SIGNIFICANT

    @property
    def verdict(self) -> str:
        if not (self.has_controls and self.decodable):
            return "no verdict"
        return "steers" if self.steers else "not shown"

    @cached_property
    def changes(self) -> list[Estimate]:
        """The mean change at each strength."""
        return [self._mean(sums) for sums in self._sums[0]]

    @cached_property
    def control_changes(self) -> Floats:
        """The mean changes [controls, strengths]."""
        return np.asarray(self._sums[1:].sum(2) / sum(self.steered.counts))

    @property
    def control_ranges(self) -> list[Estimate]:
        return [_range(each) for each in self.control_changes.T]

    @property
    def costs(self) -> list[float]:
        return list(self.steered.own.costs) or [nan] * len(self.strengths)

    @property
    def control_costs(self) -> list[Estimate]:
        """The mean and the range of the controls' costs at each strength."""
        costs = np.array([each.costs for each in self.steered.controls if each.costs])
        return [_range(each) for each in costs.reshape(-1, len(self.strengths)).T]

    @property
    def repeated(self) -> list[float]:
        return list(self.steered.repeated) or [nan] * len(self.strengths)

    @property
    def costly(self) -> list[int]:
        """The places, among the strengths, of those that change neutral text much."""
        return [at for at, cost in enumerate(self.costs) if cost >= COSTLY]

    @property
    def looping(self) -> list[int]:
        """The places of the strengths at which the model repeats itself clearly more than at 0."""
        usual = self.repeated[self.strengths.index(0)]
        return [at for at, share in enumerate(self.repeated) if share >= usual + MORE_REPEATS]

    @cached_property
    def _sums(self) -> Floats:
        """The changes [1 + controls, strengths, blocks]; the probe's direction comes first."""
        return np.array([each.change_sums for each in (self.steered.own, *self.steered.controls)])

    @cached_property
    def _slope_sums(self) -> Floats:
        """Least-squares slopes [1 + controls, blocks]. With doses on both sides, damage cancels."""
        centred = np.array(self.strengths) - np.mean(self.strengths)
        return np.asarray(np.einsum("dsb,s->db", self._sums, centred / (centred @ centred)))

    def _mean(self, sums: Floats) -> Estimate:
        return estimate(Tally.of_sums((0,), sums[None], np.array(self.steered.counts, float)))


def _range(values: Floats) -> Estimate:
    if not len(values):
        return UNKNOWN
    return Estimate(*map(float, (values.mean(), values.min(), values.max())))
