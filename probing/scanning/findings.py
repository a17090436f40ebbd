"""All that a scan found, before it is put into tables, words or figures."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from probing.core.spec import Fit
from probing.corpus.rows import Rows
from probing.findings.intervals import SIGNIFICANT, Estimate
from probing.findings.standings import main_score
from probing.scanning.design import Design
from probing.scanning.judged import Judged
from probing.scanning.transfer import Verdict
from probing.training.trained import TrainedProbe


@dataclass(frozen=True, eq=False)
class LayerScores:
    model: str | None
    key: Hashable
    fit: Fit  # with the strength that all rows outside the test set prefer
    judged: Judged  # with each round's own strength


@dataclass(frozen=True, eq=False)
class Rival:
    """The same scan of other vectors."""

    test: Judged
    layers: Sequence[LayerScores]


@dataclass(frozen=True, eq=False)
class Transfer:
    judged: Judged
    verdict: Verdict
    repeated: float  # the share of its inputs that the probe was trained on
    shared_groups: float  # the share whose group it was trained on
    unlabelled: int


@dataclass(frozen=True, eq=False)
class Findings:
    rows: Rows
    design: Design
    texts: Sequence[str] | None  # of all rows
    index: Any  # the caller's pandas index, if any
    layers: Sequence[LayerScores]
    untrained: Sequence[LayerScores]
    best: LayerScores
    test: Judged  # with each round's own layer and strength
    path: Mapping[float, float]  # the best layer's inner loss at each strength
    probe: TrainedProbe
    p_value: float
    shuffles: int
    baselines: Mapping[str, Judged]
    transfer: Mapping[str, Transfer]
    unerased: Mapping[str, Rival]  # if other labels were erased
    by_set: Mapping[str, Judged]  # `test` on the rows of each data set, if several were joined
    attention: Sequence[Sequence[tuple[str, float]]]  # of each tested row, if the probe pools

    @property
    def decodable(self) -> bool:
        return self.p_value <= SIGNIFICANT and self.test.shows_information

    @property
    def score(self) -> str:
        return main_score(self.test.estimates)

    def lead(self, other: Judged, name: str = "information") -> Estimate:
        return self.test.minus(other, name)

    def clearly_worse(self, layer: LayerScores) -> bool:
        return layer is not self.best and self.lead(layer.judged).low > 0

    def ties(self, layers: Iterable[LayerScores]) -> list[LayerScores]:
        """Those that cannot be told from the best."""
        return [each for each in layers if each is not self.best and not self.clearly_worse(each)]
