"""Scores that weigh every class alike, as `sklearn.metrics` defines them."""

import numpy as np

from probing.examples import Floats, Ints
from probing.measures.blocks import jackknife
from probing.measures.measure import Computed, Measure
from probing.objectives import Predictions


def _counts(scored: Predictions, blocks: Ints) -> tuple[Floats, Floats, Floats, int]:
    """[B, K] each: right guesses, labels and guesses. And the support of a mean over classes."""
    guesses, shape = scored.outputs.argmax(1), (blocks.max() + 1, scored.outputs.shape[1])

    def table(classes: Ints, weights: Ints | None = None) -> Floats:
        counts = np.bincount(blocks * shape[1] + classes, weights, shape[0] * shape[1])
        return counts.reshape(shape).astype(np.float64)

    labels = table(scored.labels)
    present = labels.sum(0)[labels.any(0)]
    right = table(scored.labels, guesses == scored.labels)
    return right, labels, table(guesses), int(len(present) * present.min())


def balanced_accuracy(scored: Predictions, blocks: Ints) -> Computed | None:
    right, labels, _, support = _counts(scored, blocks)
    return jackknife(np.divide, right, labels, support=support)


def macro_f1(scored: Predictions, blocks: Ints) -> Computed | None:
    right, labels, guesses, support = _counts(scored, blocks)
    return jackknife(np.divide, 2 * right, labels + guesses, support=support)


def confusion(scored: Predictions) -> tuple[tuple[int, int, int], ...]:
    """Each label and guess that occur together, and how often."""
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
    Measure("macro_f1", "macro F1", "", 0, 1, objective="classes", compute=macro_f1),
)  # fmt: skip
