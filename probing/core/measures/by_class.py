"""Scores that are counted class by class, as `sklearn.metrics` defines them."""

import numpy as np

from probing.core.examples import Floats, Ints
from probing.core.measures.measure import Computed, Measure, by_block, is_multilabel, jackknife
from probing.core.objectives import Predictions

WITH_F1 = ("classes", "multilabel")


def _counts(scored: Predictions, blocks: Ints) -> tuple[Floats, Floats, Floats]:
    """Return the counts [B, K] of right guesses, of labels and of guesses, by block and class."""
    if is_multilabel(scored):
        said, true = scored.outputs > 0, scored.labels == 1
        return by_block(said & true, blocks), by_block(true, blocks), by_block(said, blocks)
    guesses, shape = scored.outputs.argmax(1), (blocks.max() + 1, scored.outputs.shape[1])

    def table(classes: Ints, weights: Ints | None = None) -> Floats:
        counts = np.bincount(blocks * shape[1] + classes, weights, shape[0] * shape[1])
        return counts.reshape(shape).astype(np.float64)

    return table(scored.labels, guesses == scored.labels), table(scored.labels), table(guesses)


def _support(labels: Floats) -> int:
    """Return the sample size of a mean over classes, which is as unsure as its rarest class."""
    present = labels.sum(0)[labels.any(0)]
    return int(len(present) * present.min()) if len(present) else 1


def _f1_counts(scored: Predictions, blocks: Ints) -> list[Floats]:
    return [np.delete(each, scored.f1_without, 1) for each in _counts(scored, blocks)]


def balanced_accuracy(scored: Predictions, blocks: Ints) -> Computed | None:
    right, labels, _ = _counts(scored, blocks)
    return jackknife(np.divide, right, labels, support=_support(labels))


def macro_f1(scored: Predictions, blocks: Ints) -> Computed | None:
    right, labels, guesses = _f1_counts(scored, blocks)
    return jackknife(np.divide, 2 * right, labels + guesses, support=_support(labels))


def micro_f1(scored: Predictions, blocks: Ints) -> Computed | None:
    if not is_multilabel(scored) and not scored.f1_without:
        return None  # it is the accuracy
    right, labels, guesses = (each.sum(1, keepdims=True) for each in _f1_counts(scored, blocks))
    return jackknife(np.divide, 2 * right, labels + guesses, support=_support(labels))


def confusion(scored: Predictions) -> tuple[tuple[int, int, int], ...]:
    """Return each label and guess that occur together, with their count."""
    classes = scored.outputs.shape[1]
    cells, counts = np.unique(
        scored.labels * classes + scored.outputs.argmax(1), return_counts=True
    )
    return tuple(
        zip(*(each.tolist() for each in (*np.divmod(cells, classes), counts)), strict=True)
    )


MEASURES = (
    Measure(
        "balanced_acc", "balanced accuracy", "accuracy", 0, 1,
        objective="classes", compute=balanced_accuracy,
    ),
    Measure("micro_f1", "micro F1", "", 0, 1, objective=WITH_F1, compute=micro_f1),
    Measure("macro_f1", "macro F1", "", 0, 1, objective=WITH_F1, compute=macro_f1),
)  # fmt: skip
