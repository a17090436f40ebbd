"""Where swapping a direction between two inputs moves a model's answer from one to the other."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from probing.core.examples import Floats
from probing.core.interventions import DIFFERENCE, Intervention, Swapped
from probing.core.records import Result
from probing.core.spec import Data, Fit, Representation
from probing.findings.intervals import (
    SIGNIFICANT,
    UNKNOWN,
    Estimate,
    Tally,
    estimate,
    p_above_zero,
    reversible,
)
from probing.findings.names import Names
from probing.findings.ranks import corrected_p_values
from probing.grouping import group_by

MOST_LOST = 0.1  # of a probe's accuracy, by a trained direction that counts as the label's


@dataclass(frozen=True, eq=False)
class Cell:
    """One direction, swapped at one layer and position. A share of 1 is the source's own answer."""

    result: Result

    @property
    def fit(self) -> Fit:
        return self.result.fit

    @property
    def recipe(self) -> Intervention:
        assert self.fit.intervention
        return self.fit.intervention

    @property
    def layer(self) -> int:
        return self.fit.representation.layer or 0

    @property
    def swapped(self) -> Swapped:
        assert self.result.swapped
        return self.result.swapped

    @cached_property
    def gap(self) -> Estimate:
        """How far the source's own answer lies from the base's."""
        return self._mean(self.swapped.gap_sums)

    @cached_property
    def share(self) -> Estimate:
        return self._share(self.swapped.own_sums)

    @cached_property
    def ceiling(self) -> Estimate:
        """The share when the whole vector is swapped."""
        return self._share(self.swapped.whole_sums)

    @cached_property
    def control_shares(self) -> list[float]:
        return [self._ratio(sums) for sums in self.swapped.control_sums]

    @cached_property
    def task_share(self) -> Estimate:
        """The mean share that a trained direction's control tasks reach."""
        tasks = self.swapped.task_sums
        return self._share(np.mean(tasks, 0).tolist()) if tasks else UNKNOWN

    @property
    def task_p_value(self) -> float:
        """The p-value of a trained direction's moving the answer more than in its control tasks."""
        if not (tasks := self.swapped.task_sums):
            return 0.0
        lead = estimate(self._tally(self.swapped.own_sums - np.mean(tasks, 0)))
        return p_above_zero(lead, len(self.swapped.counts))

    @property
    def strays(self) -> bool:
        """Whether training has found a direction that moves the answer, but is not the label's."""
        lost = self.swapped.probe_accuracy - self.swapped.own_accuracy
        return self.recipe.direction == "trained" and lost > MOST_LOST

    @property
    def decodable(self) -> bool:
        return self.swapped.probe_p_value <= SIGNIFICANT

    @property
    def moves(self) -> bool:
        """Whether the direction and the whole vector both clearly move the answer the right way."""
        shifts = self.swapped.own_sums, self.swapped.whole_sums
        return self.gap.low > 0 and all(self._mean(sums).low > 0 for sums in shifts)

    def _tally(self, sums: Sequence[float] | Floats) -> Tally:
        return Tally.of_sums((0,), np.array([sums]), np.array(self.swapped.counts, float))

    def _mean(self, sums: Sequence[float]) -> Estimate:
        found = estimate(self._tally(sums))
        return reversible(found, found.value, self.result.summary.test.sentences)

    def _ratio(self, sums: Sequence[float]) -> float:
        return sum(sums) / sum(self.swapped.gap_sums) if self.gap.low > 0 else np.nan

    def _share(self, sums: Sequence[float]) -> Estimate:
        if not self.gap.low > 0:
            return UNKNOWN
        return estimate(Tally.of_sums((0,), np.array([sums]), np.array(self.swapped.gap_sums)))


@dataclass(frozen=True, eq=False)
class Swaps:
    """All the cells of one model on one set of pairs."""

    data: Data
    model: Representation
    cells: Sequence[Cell]  # by position, then by direction, then from the first layer to the last

    @cached_property
    def p_values(self) -> dict[Cell, float]:
        """The p-value of each cell, allowing for all of them."""
        draws = min(len(cell.swapped.control_sums) for cell in self.cells)
        sums = [[c.swapped.own_sums, *c.swapped.control_sums[:draws]] for c in self.cells]
        ranked = corrected_p_values(np.array(sums).sum(2))
        trained = sum(bool(cell.swapped.task_sums) for cell in self.cells)
        return {
            cell: min(1.0, max(float(p), cell.task_p_value * trained))
            for cell, p in zip(self.cells, ranked, strict=True)
        }

    def used(self, cell: Cell) -> bool:
        return (
            cell.decodable and cell.moves and not cell.strays and self.p_values[cell] <= SIGNIFICANT
        )

    def verdict(self, cell: Cell) -> str:
        return "used" if self.used(cell) else "not shown" if cell.decodable else "no verdict"


def swaps_of(results: Iterable[Result], names: Names) -> list[Swaps]:
    def question(cell: Cell) -> tuple[Data, Representation, Intervention]:
        asked = replace(cell.recipe, position="", direction=None)
        return cell.fit.data, names.model_of[cell.fit.representation], asked

    def place(cell: Cell) -> tuple[object, ...]:
        position = cell.recipe.position
        offset = 0 if position == DIFFERENCE else int(position)
        return position != DIFFERENCE, offset < 0, offset, cell.recipe.direction, cell.layer

    found = group_by(sorted(map(Cell, results), key=place), question)
    return [Swaps(data, model, cells) for (data, model, _), cells in found.items()]
