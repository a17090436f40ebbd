"""Combining the scores of a text's tokens into one: the highest mean of some tokens in a row.

A window of 1 gives the maximum, and `WHOLE` the mean. A text that is shorter than the window has
the mean of what there is.
"""

import numpy as np

from probing.core.examples import Floats, Ints

WHOLE = 0
# Of windows that do equally well the first is chosen, since a short one can raise an alarm early.
WINDOWS = (1, 4, 8, 16, 32, WHOLE)


def combined(scores: Floats, counts: Ints, window: int) -> Floats:
    """Return a score for each text, given all texts' token scores end to end and their counts."""
    starts, sums = counts.cumsum() - counts, np.append(0, scores.cumsum(dtype=np.float64))
    sizes = np.repeat(np.minimum(counts, window or counts), counts)
    ends = np.arange(1, len(scores) + 1)
    means = (sums[ends] - sums[np.maximum(ends - sizes, 0)]) / sizes
    inside = ends - sizes >= np.repeat(starts, counts)
    return np.maximum.reduceat(np.where(inside, means, -np.inf), starts)


def first_above(scores: Floats, window: int, threshold: float, *, ended: bool = True) -> int | None:
    """Return the token that ends the first window whose mean is above the threshold, if any.

    Until the text has `ended`, only full windows count. So there is such a token exactly when the
    `combined` score of the whole text will be above the threshold.
    """
    size = window if 0 < window <= len(scores) else len(scores) if ended else 0
    if not size:
        return None
    sums = np.append(0, scores.cumsum(dtype=np.float64))
    above = np.flatnonzero((sums[size:] - sums[:-size]) / size > threshold)
    return int(above[0]) + size - 1 if len(above) else None


def rule_name(window: int, *, short: bool = False) -> str:
    if window not in (WHOLE, 1):
        return f"highest mean score of {window} tokens in a row"
    return ("mean" if window == WHOLE else "maximum") + ("" if short else " of its token scores")
