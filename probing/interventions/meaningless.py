"""Meaningless labels that a linear probe can read: the controls of erasure and interchange.

They are drawn for units. A unit is a word form where words are labelled (Hewitt and Liang 2019), or
else a text. Each has a size, which is how many training examples it stands for.
"""

from collections.abc import Callable

import numpy as np

from probing.core.algebra import principal_axes
from probing.core.examples import Floats, Ints, Labels, are_classes

# Gives each unit a score in each of so many columns.
Scorer = Callable[[int], Floats]
_REDRAWS = 5
_MOST_SHARED = 0.25**2  # of their variance, by a control and the real labels


def labels_like(real: Labels, sizes: Floats, scorer: Scorer) -> Labels:
    """Return a label for each unit, by its scores, with the frequencies of the `real` labels."""
    if are_classes(real):
        shares = np.bincount(real) / len(real)
        return _classes(shares * sizes.sum(), sizes, scorer(len(shares)))
    columns = zip(real.T, scorer(real.shape[1]).T, strict=True)
    return np.column_stack([_values(values, sizes, scores) for values, scores in columns])


def frequency_gap(real: Labels, drawn: Labels, sizes: Floats) -> float:
    """Return the share of examples that would have to change class for the frequencies to match."""
    if not are_classes(real):
        return 0.0
    shares = np.bincount(real) / len(real)
    return float(np.abs(np.bincount(drawn, sizes, len(shares)) / sizes.sum() - shares).sum() / 2)


def unlike(draw: Callable[[], Labels], too_like: Callable[[Labels], float]) -> tuple[Labels, float]:
    """Draw labels, a few times if need be, until they are not too like the real ones."""
    for _ in range(_REDRAWS):
        if not (excess := too_like(labels := draw())):
            break
    return labels, excess


def likeness(real: Labels, drawn: Labels) -> float:
    """Return by how much two labellings of the same examples agree more than a control may.

    Where the vectors vary along few directions, a random readout is often the real label again.
    Their agreement is the mean of their squared canonical correlations, less that of chance.
    """
    ours, theirs = (
        principal_axes(columns - columns.mean(0))[0] for columns in map(as_columns, (real, drawn))
    )
    shared = np.square(ours.T @ theirs).sum() / max(1, ours.shape[1])
    return max(0.0, float(shared) - theirs.shape[1] / len(real) - _MOST_SHARED)


def as_columns(labels: Labels) -> Floats:
    """Return classes as a column of indicators each, and other labels as they are."""
    columns = labels[:, None] == np.arange(labels.max() + 1) if are_classes(labels) else labels
    return np.array(columns, np.float64)


def _classes(wanted: Floats, sizes: Floats, scores: Floats) -> Ints:
    """Let each class in turn, the rarest first, take the units left that it scores highest."""
    *rarer, commonest = (each for each in wanted.argsort(kind="stable") if wanted[each])
    labels, left = np.full(len(sizes), commonest), np.flatnonzero(sizes)
    for each in rarer:
        # A frequent word would swamp a rare class, unless no smaller unit is left.
        fitting = left[sizes[left] <= max(wanted[each], sizes[left].min(initial=np.inf))]
        ranked = fitting[np.argsort(-scores[fitting, each], kind="stable")]
        middles = sizes[ranked].cumsum() - sizes[ranked] / 2
        taken = ranked[: max(1, int(middles.searchsorted(wanted[each])))]
        labels[taken], left = each, np.setdiff1d(left, taken, assume_unique=True)
    return labels


def _values(real: Floats, sizes: Floats, scores: Floats) -> Floats:
    """Give each unit the real value whose rank is that of its score."""
    order, found = scores.argsort(kind="stable"), np.empty(len(sizes))
    middles = (sizes[order].cumsum() - sizes[order] / 2) / sizes.sum()
    found[order] = np.quantile(real.astype(float), middles.clip(0, 1), method="inverted_cdf")
    return found
