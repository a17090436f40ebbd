"""Items whose texts are compared with each other: minimal pairs, or a question's several answers.

Each text is a row, labelled by whether it is its item's good one. A probe reads a row less the mean
of its item, so of a pair it reads half the difference, with one sign and then the other.
"""

from typing import Any

import numpy as np

from probing.core.algebra import highest_by_group
from probing.core.examples import Floats, Ints

CLASSES = "bad", "good"
_ROUNDING = 1e-6  # of a value; a smaller contrast is float32's, and standardising would blow it up


def item_means(items: Ints) -> Any:
    """Return the sparse matrix that gives each row the mean of its item's rows."""
    from scipy import sparse  # not needed to name the measures

    item = np.unique(items, return_inverse=True)[1]
    members = sparse.csr_array((np.ones(len(item)), (np.arange(len(item)), item)))
    return sparse.diags_array(1 / np.bincount(item)[item]) @ members @ members.T


def contrasted(values: Any, items: Ints) -> Any:
    """Return a dense or sparse table with each row less the mean of its item."""
    found = values - item_means(items) @ values
    if not isinstance(found, np.ndarray):
        return found
    found[np.abs(found) <= _ROUNDING * np.abs(values)] = 0
    return found.astype(np.promote_types(values.dtype, np.float32))


def credits(scores: Floats, labels: Ints, items: Ints) -> Floats:
    """Return 1 for a good row with its item's top score, shared out in a tie, and else 0."""
    item = np.unique(items, return_inverse=True)[1]
    leads = scores == highest_by_group(scores, item)[item]
    return np.asarray(labels * leads / np.maximum(np.bincount(item, leads), 1)[item])


def as_log_odds(log_probabilities: Floats, items: Ints) -> Floats:
    """Return the log odds that each row is the one, among the rows of its item."""
    item = np.unique(items, return_inverse=True)[1]
    totals = np.full(item.max() + 1, -np.inf)
    np.logaddexp.at(totals, item, log_probabilities)
    log_shares = np.minimum(log_probabilities - totals[item], -1e-15)
    return np.asarray(log_shares - np.log(-np.expm1(log_shares)))
