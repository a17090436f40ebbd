"""A dose-response curve, beside those of random directions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from probing.core.examples import Floats, Ints, dealt_blocks
from probing.findings.intervals import SIGNIFICANT, Estimate, Tally, estimate
from probing.findings.tables import estimate_columns
from probing.findings.text import number, with_interval
from probing.report.chart import GREY, Chart, Look, Panel, Series
from probing.report.document import Answer, Document
from probing.report.sheet import Cell, Sheet, Value


@dataclass(frozen=True, eq=False, repr=False)
class Doses:
    """The changes in a behaviour under each dose of a probe's direction, and of random ones."""

    place: str  # the model and its layer
    strengths: Sequence[float]
    changes: Floats  # [1 + draws, strengths, texts]; the probe's direction comes first
    groups: Ints  # of the texts

    @cached_property
    def _slopes(self) -> Floats:
        """The least-squares slopes [1 + draws, texts]. With doses on both sides, damage cancels."""
        centred = np.array(self.strengths) - np.mean(self.strengths)
        slopes: Floats = np.einsum("dst,s->dt", self.changes, centred / (centred @ centred))
        return slopes

    @property
    def slope(self) -> Estimate:
        """The change in the behaviour for each unit of strength."""
        return self._mean(self._slopes[0])

    @property
    def p_value(self) -> float:
        """The share of all directions, the probe's included, whose slope is as steep as its own."""
        sizes = np.abs(self._slopes.mean(1))
        return float(np.mean(sizes >= sizes[0]))

    @property
    def steers(self) -> bool:
        """Whether the slope is clearly not 0, and steeper than those of random directions."""
        return self.p_value <= SIGNIFICANT and (self.slope.low > 0 or self.slope.high < 0)

    def sentences(self) -> list[str]:
        sizes = np.abs(self._slopes[1:].mean(1))
        rivals = round(self.p_value * (len(sizes) + 1)) - 1
        does = "steers" if self.steers else "is not shown to steer"
        said = [
            f"The probe's direction {does} the behaviour at {self.place} (p = {self.p_value:.2g}: "
            f"{rivals or 'none'} of {len(sizes)} random directions of its norm did as much).",
            f"Each unit of strength changes the behaviour by {with_interval(self.slope)}. Random "
            f"directions change it by {number(sizes.mean())} on average, and at most by "
            f"{number(sizes.max())}, up or down.",
        ]
        if min(self.strengths) * max(self.strengths) >= 0:
            said.append("Doses on one side of 0 cannot tell steering from damage.")
        return said

    @property
    def curve(self) -> pd.DataFrame:
        """A row for each strength: the mean `change`, and the range of the random directions."""
        return pd.DataFrame(
            {"strength": strength}
            | estimate_columns("change", ours)
            | {"random_mean": rivals.value, "random_least": rivals.low, "random_most": rivals.high}
            for strength, ours, rivals in zip(self.strengths, *self._curves, strict=True)
        )

    def sheet(self) -> Sheet:
        rows: list[list[Cell]] = [
            [f"{strength:g}", Value.of(ours), Value.of(rivals)]
            for strength, ours, rivals in zip(self.strengths, *self._curves, strict=True)
        ]
        header = ["strength", "the probe's direction [95% interval]", "random directions [range]"]
        caption = "The mean change in the behaviour. Strength is in units of the data's spread."
        return Sheet(header, rows, 1, caption, "dose_response")

    def chart(self) -> Chart:
        x, grey = list(self.strengths), Look(GREY, "", (1, 1.5))
        series = [Series.exact("random directions", grey, x, y) for y in self.changes[1:].mean(2)]
        series.append(Series("the probe's direction", Look.of(1), x, self._curves[0]))
        ticks = {at: f"{at:g}" for at in x}
        panel = Panel("", "strength (standard deviations)", "change in behaviour", ticks, series)
        caption = "The behaviour as a direction is added to every token."
        return Chart("dose_response", self.place, caption, [panel])

    def document(self) -> Document:
        verdict, *findings = self.sentences()
        return Document(Answer(verdict, findings, self.sheet(), self.chart(), [], limit=""), [])

    @cached_property
    def _curves(self) -> tuple[list[Estimate], list[Estimate]]:
        random = self.changes[1:].mean(2).T
        ranges = [Estimate(*map(float, (each.mean(), each.min(), each.max()))) for each in random]
        return list(map(self._mean, self.changes[0])), ranges

    def _mean(self, by_text: Floats) -> Estimate:
        blocks = dealt_blocks(self.groups)
        sums, counts = np.bincount(blocks, by_text).astype(float), np.bincount(blocks).astype(float)
        return estimate(Tally.of_sums((0,), sums[None], counts))
