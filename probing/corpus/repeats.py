"""How much of what is scored was also trained on."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from probing.core.examples import Examples, Ints

FEWEST_INPUTS = 20  # with fewer distinct ones, equal inputs are a category and not copies
_DIRECTIONS = 4
_NARROW = 8  # columns; below this, distinct rows come close by chance


def identities(inputs: Iterable[Hashable]) -> Ints:
    """Number the inputs, such that equal inputs get equal numbers."""
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(each, len(seen)) for each in inputs], dtype=np.int64)


def vector_identities(vectors: NDArray[np.float32]) -> Ints:
    """Number the rows, such that those equal but for a model's rounding get equal numbers."""
    if vectors.shape[1] < _NARROW:
        return np.unique(vectors, axis=0, return_inverse=True)[1].ravel()
    shape = vectors.shape[1], _DIRECTIONS
    directions = np.random.default_rng(0).standard_normal(shape, np.float32)
    parts = np.array_split(vectors, 1 + vectors.size // 2**20)  # each is widened on its own
    shadows = np.concatenate([part @ directions for part in parts])
    order = shadows[:, 0].argsort()
    steps = np.abs(np.diff(shadows[order], axis=0)).max(1, initial=0)
    found = np.empty_like(order)
    found[order] = np.append(0, np.cumsum(steps > 2e-5 * np.abs(shadows[order[1:]]).max(1)))
    return found


def repeated_share(examples: Examples, same: Ints) -> float:
    """Return the share of scored examples whose input (numbered by `same`) was trained on."""
    train, test = (same[examples.splits[split]] for split in ("train", "test"))
    if len(test):
        return float(np.isin(test, train).mean())
    folds_of = np.bincount(np.unique(np.column_stack([same, examples.parts()]), axis=0)[:, 0])
    return float(np.mean(folds_of[same] > 1))


def with_repeats(examples: Examples, by_row: Iterable[Ints]) -> Examples:
    """Mark the examples that repeat an input of an earlier group, and note the share of repeats.

    `by_row` numbers the inputs, once for each way to see them. A real repeat shows in all.
    """
    share, stale = 1.0, np.ones(len(examples.labels), bool)
    for numbers in by_row:
        same = numbers[examples.rows[:, 0]]
        _, first, inverse = np.unique(same, return_index=True, return_inverse=True)
        share = min(share, repeated_share(examples, same))
        stale &= (examples.sentences != examples.sentences[first][inverse]) & (
            len(first) >= FEWEST_INPUTS
        )
        if not (share or stale.any()):
            break
    fresh = ~stale if examples.fresh is None else examples.fresh & ~stale
    facts = {**examples.facts, "repeated": max(share, examples.facts.get("repeated", 0))}
    return replace(examples, facts=facts, fresh=None if examples.as_independent else fresh)
