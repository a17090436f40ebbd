"""Dividing rows into folds that keep groups whole and, where they can, the classes' shares."""

import numpy as np

from probing.core.examples import Ints, Labels
from probing.core.streams import Stream
from probing.errors import InputError


def draw_folds(labels: Labels, groups: Ints, count: int, seed: int) -> Ints:
    """Each row's fold. A group counts towards its rarest class, and joins the fold with least."""
    group = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(group)
    if len(sizes) < count:
        raise InputError(
            f"there are {len(sizes)} groups to divide, and {count} folds need as many. Use finer "
            "groups, fewer folds (at least 3), or give train, dev and test splits"
        )
    strata, weights, rarity = np.zeros_like(sizes), sizes, np.zeros_like(group)
    if labels.ndim == 1:
        rarity = np.bincount(labels).argsort(kind="stable").argsort()[labels]
        strata = np.full_like(sizes, rarity.max())
        np.minimum.at(strata, group, rarity)
        weights = np.bincount(group[rarity == strata[group]])
    order = np.lexsort((Stream.FOLDS.generator(seed).random(len(sizes)), -weights, strata))

    folds, totals, stratum = np.full_like(sizes, count), [0] * count, -1
    for each in order.tolist():
        if strata[each] != stratum:
            stratum = strata[each]  # some of its rows came with groups of rarer classes
            held = np.bincount(folds[group[rarity == stratum]], minlength=count).tolist()
        folds[each] = fold = min(zip(held, totals, range(count), strict=False))[2]
        held[fold] += int(weights[each])
        totals[fold] += int(sizes[each])
    return folds[group]
