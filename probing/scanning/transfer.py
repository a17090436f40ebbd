"""The best probe on other data, and what its scores there mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from probing.core.examples import Labels
from probing.core.measures.ranking import log_odds
from probing.core.objectives import Predictions
from probing.core.objectives.numbering import renumbered
from probing.corpus.rows import Rows
from probing.errors import InputError
from probing.findings.intervals import Estimate
from probing.scanning.judged import Judged

Verdict = Literal["holds", "fails", "shifted", "inverts", "unclear"]

# Each objective's measure of the ranking alone, and its value by chance.
RANKING = {"auroc": 0.5, "correlation": 0.0}
KEPT_SHARE = 0.5  # of its lead over chance that a ranking must keep to count as holding
SHIFT = 0.1  # of balanced accuracy that a better threshold would add


@dataclass(frozen=True, eq=False)
class TransferSet:
    inputs: Any  # of all rows; `rows.kept` have a label
    rows: Rows
    labels: Labels  # numbered as in training
    shared_groups: float  # the share of its rows whose group was trained on

    @classmethod
    def of(
        cls, name: str, inputs: Any, labels: Any, groups: Any, trained: Rows, shared_groups: float
    ) -> Self:
        try:
            rows = Rows.of(labels, groups, trained.objective, gaps=True, least=2)
            wide = getattr(labels, "ndim", 1) == 2 and labels.shape[1] > 1
            return cls(inputs, rows, _as_in_training(rows, trained, wide), shared_groups)
        except InputError as error:
            raise InputError(f"also_test[{name!r}]: {error}") from None


def _as_in_training(rows: Rows, trained: Rows, wide: bool) -> Labels:
    """Columns are matched by name if both sides name them, and otherwise by position."""
    if (wide or rows.objective == "numbers") and len(rows.classes) != len(trained.classes):
        raise InputError(f"labels has {len(rows.classes)} columns, not {len(trained.classes)}")
    if rows.named and trained.named and {*rows.classes} != {*trained.classes}:
        raise InputError(f"labels has the columns {rows.classes}, not {trained.classes}")
    if rows.objective == "numbers":
        if rows.named and trained.named:
            return rows.labels[:, [rows.classes.index(name) for name in trained.classes]]
        return rows.labels
    if new := [label for label in rows.classes if label not in trained.classes]:
        known = ", ".join(map(repr, trained.classes[:8]))
        raise InputError(f"the probe never saw the label {new[0]!r}; it knows {known}")
    return renumbered(rows.labels, rows.classes, trained.classes)


def verdict(here: Mapping[str, Estimate], there: Judged) -> Verdict:
    """`here` has the probe's scores on its own test rows."""
    scores = there.estimates
    name = next((name for name in RANKING if name in scores and name in here), None)
    if name is None:  # one class alone, say, has no ranking
        return "holds" if there.shows_information else "unclear"
    chance, found = RANKING[name], scores[name]
    worth = chance + KEPT_SHARE * max(here[name].value - chance, 0)
    if found.high < chance and found.value < chance - (worth - chance) / 2:
        return "inverts"
    if not found.low > chance or found.value < worth:
        return "fails" if found.high < here[name].value else "unclear"
    return "shifted" if _has_shifted(there.runs[0].predictions, scores) else "holds"


def _has_shifted(scored: Predictions, scores: Mapping[str, Estimate]) -> bool:
    """Whether shifting the outputs, or for numbers scaling them too, would gain much."""
    if "r2" in scores:
        return scores["correlation"].value ** 2 - scores["r2"].value > 2 * SHIFT
    if scored.labels.ndim == 2:  # with each label's logit cut where as many rows have it
        ranks = scored.outputs.argsort(0).argsort(0)
        said = ranks >= len(ranks) - scored.labels.sum(0)
        best, found = scored.labels[said].mean(), scores["micro_f1"]
        return bool(best > max(found.high, found.value + SHIFT))
    if scored.outputs.shape[1] == 2:
        best = _best_balanced_accuracy(log_odds(scored), scored.labels)
    else:  # with each class's logit centred, the classes come up about equally often
        guesses = (scored.outputs - scored.outputs.mean(0)).argmax(1)
        best = np.mean(
            [np.mean(guesses[scored.labels == k] == k) for k in np.unique(scored.labels)]
        )
    found = scores["balanced_acc"]
    return bool(best > max(found.high, found.value + SHIFT))


def _best_balanced_accuracy(scores: Any, labels: Sequence[int] | Labels) -> float:
    sides = [np.sort(scores[np.equal(labels, label)]) for label in (0, 1)]
    negatives, positives = (side.searchsorted(scores, "right") / len(side) for side in sides)
    return float((1 + (negatives - positives).max()) / 2)
