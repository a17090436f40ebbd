"""A threshold at which the rate of false alarms is guaranteed: split conformal prediction.

If a new benign score is exchangeable with n known ones, it is equally likely to take any of n + 1
ranks. So it lies above the (m + 1)th largest known score with probability at most
(m + 1) / (n + 1). The rate of one such threshold is distributed as Beta(m + 1, n - m) (Vovk 2012).
"""

from math import ceil, floor, log

import numpy as np
from scipy import special

from probing.core.algebra import highest_by_group
from probing.core.examples import Floats, Ints

# A score differs by this much from batch to batch. Many texts may have the very score that sets
# the threshold, as when it is that of a prompt which they share, and rounding must not flag those.
_ROUNDING = 1e-4


def fewest_scores(rate: float, confidence: float | None) -> int:
    """Return how many benign scores it takes to guarantee this rate."""
    needed = 1 / rate - 1 if confidence is None else log(1 - confidence) / log(1 - rate)
    return max(1, ceil(needed - 1e-9), ceil(1 / rate - 1 - 1e-9))


def allowed_alarms(count: int, rate: float, confidence: float | None) -> int:
    """Return how many of `count` benign scores may lie above the threshold."""
    on_average = floor(rate * (count + 1) + 1e-9) - 1
    if confidence is None:
        return on_average
    chances = special.bdtr(np.arange(on_average + 1), count, rate)
    return int(np.sum(chances <= 1 - confidence + 1e-12)) - 1


def threshold_of(scores: Floats, units: list[Ints], rate: float, confidence: float | None) -> float:
    """Return a threshold that holds for each of these ways to number the independent units.

    A unit has the highest score of its rows, so an alarm on any of them counts against it.
    """
    found = []
    for numbers in units:
        highest = highest_by_group(scores, numbers)
        found.append(np.sort(highest)[-1 - allowed_alarms(len(highest), rate, confidence)])
    return float(max(found) + _ROUNDING * max(1, abs(max(found))))


def highest_rate(count: int, rate: float, confidence: float | None, level: float = 0.95) -> float:
    """Return what the rate of one threshold stays below, with probability `level`."""
    allowed = allowed_alarms(count, rate, confidence)
    return float(special.betaincinv(allowed + 1, count - allowed, level))
