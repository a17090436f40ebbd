"""Any number of labels for each example: one logit each, under the sigmoid loss."""

import ast
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from probing.core.examples import Examples, Floats, Labels
from probing.core.objectives.base import Objective, Outputs, Predictions, constant
from probing.core.objectives.classes import UNSEEN_COUNT
from probing.core.objectives.numbering import MAX_FLAGS, check_cells, check_outputs, number
from probing.core.objectives.numbers import is_number
from probing.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

SEPARATOR = "|"
_FLAGS = (0, 1, "0", "1")
_COLLECTION = (list, tuple, set, frozenset)


class LabelSets(Objective):
    """Labels are [N, K] of 1 and 0. An example's loss is the sum over all K."""

    scores_controls = True

    def encode(self, values: Sequence[Any], name: str) -> tuple[tuple[Any, ...], Labels]:
        sets = [_members(value, name) for value in values]
        if _are_flags(sets):
            flags = np.array(sets).astype(np.float32)
            return tuple(f"{name} {at}" for at in range(flags.shape[1])), flags
        _check_sets(name, values, sets)
        if len({type(label) for own in sets for label in own}) > 1:  # as from 1 beside [1, 2]
            sets = [[*map(str, own)] for own in sets]
        numbers, classes = number(name, [label for own in sets for label in own])
        check_outputs(name, len(classes), "labels")
        check_cells(len(sets), len(classes), MAX_FLAGS)
        flags = np.zeros((len(sets), len(classes)), np.float32)
        flags[np.repeat(np.arange(len(sets)), [*map(len, sets)]), numbers] = 1
        return tuple(classes), flags

    def fault(self, train: Labels, names: Sequence[str]) -> str | None:
        return None if (train != train[0]).any() else "all training examples have the same labels"

    def prior(self, train: Labels, outputs: int) -> Floats:
        found = train.sum(0, dtype=np.float64)
        with_it, without = np.maximum([found, len(train) - found], UNSEEN_COUNT)
        return np.asarray(np.log(with_it / without))

    def losses(self, scored: Predictions, dev: Predictions) -> Floats:
        wrong_way = np.where(scored.labels == 1, -scored.outputs, scored.outputs)
        return np.asarray(np.logaddexp(0, wrong_way).sum(-1, dtype=np.float64))

    def least_constant_loss(self, labels: Labels) -> float:
        own = self.prior(labels, labels.shape[1])
        return float(self.prior_losses(own, labels, labels).mean())

    def training_loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(outputs, targets, reduction="sum") / len(outputs)

    def gradient(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        return outputs.sigmoid().sub_(targets.mT).div_(outputs.shape[2])

    def draw_like(self, examples: Examples, count: int, generator: np.random.Generator) -> Labels:
        return generator.choice(examples.labels[examples.splits["train"]], count)

    def rivals(self, prior: Floats, labels: Labels) -> dict[str, Predictions]:
        usual = np.where(prior == prior.max(), 1.0, prior)  # with no label at all, F1 would be 0
        return {"commonest labels": constant(usual, labels)}

    def guesses(self, outputs: Outputs) -> Labels:
        return outputs > 0

    def named(self, labels: Labels, classes: Sequence[Any]) -> NDArray[Any]:
        rows = (tuple(classes[at] for at in np.flatnonzero(row).tolist()) for row in labels)
        return np.fromiter(rows, object, len(labels))

    def probabilities(self, outputs: Outputs) -> Floats:
        return np.asarray(np.exp(-np.logaddexp(0, -outputs.astype(np.float64))))


def _are_flags(rows: Sequence[Any]) -> bool:
    """Return whether these are the rows of a table with a column of 0 and 1 for each label."""
    return all(
        isinstance(row, list | tuple)
        and len(row) == len(rows[0]) > 1
        and all(cell in _FLAGS for cell in row)
        for row in rows
    )


def _check_sets(name: str, values: Sequence[Any], sets: Sequence[list[Any]]) -> None:
    if max(map(len, sets)) <= 1 and not any(isinstance(each, _COLLECTION) for each in values):
        raise InputError(
            f"{name} has at most one label in every row, such as {max(values, key=str)!r:.60}. Put "
            f"{SEPARATOR} between several, or use the objective classes"
        )
    if all(label in _FLAGS for own in sets for label in own) and max(map(len, sets)) > 2:
        raise InputError(f"{name} has rows of 0 and 1 that differ in length; give each all labels")


def check_gaps(values: Sequence[Any], row: int) -> None:
    """Refuse an empty cell at `row` among joined labels: it may mean "none" or "unknown"."""
    if all(isinstance(each, str) and each and not _is_printed(each) for each in values):
        raise InputError(
            f"labels is empty at row {row}, which may mean that no label applies, or that none is "
            "known. Write [] for the first, and remove the row for the second"
        )


def are_names(value: Any) -> bool:
    """Return whether a row's value can only be several labels, and not several numbers."""
    if not isinstance(value, list):
        return isinstance(value, set | frozenset)
    return not value or all(isinstance(each, str) and not is_number(each) for each in value)


def column_names(columns: Iterable[Any], rows: Sequence[Any], objective: str) -> tuple[str, ...]:
    """Return the names of the outputs, where the labels come as several columns."""
    if objective == "multilabel" and not _are_flags(rows):
        raise InputError("several columns of labels must hold only 0 and 1, one column a label")
    return tuple(map(str, columns))


def _members(value: Any, name: str) -> list[Any]:
    if isinstance(value, str) and _is_printed(value):
        value = _as_printed(value.strip(), name)
    if isinstance(value, str):
        return [label for part in value.split(SEPARATOR) if (label := part.strip())]
    return list(value) if isinstance(value, _COLLECTION) else [value]


def _is_printed(text: str) -> bool:
    return bool(re.fullmatch(r"[\[({].*[\])}]|set\(\)", text.strip(), re.S))


def _as_printed(text: str, name: str) -> Any:
    """Parse a list in a CSV cell, as pandas or JSON wrote it."""
    try:
        if re.search(r"""['"]\s+['"]""", text):  # NumPy's way, which Python would join into one
            raise ValueError
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise InputError(
            f"{name} has {text!r:.60}, which is no list. Put {SEPARATOR} between the labels"
        ) from None
