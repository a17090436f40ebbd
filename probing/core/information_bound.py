"""The most information that a linear probe could find, as bounded by Pillai's trace."""

from math import inf, log, sqrt

from probing.core.measures import SMALL

_ONE_SIDED = 1.645  # standard errors, for 95%


def most_nats(trace: float, columns: float, rank: int, units: float) -> float:
    """Return the upper 95% bound of the information, from Pillai's trace in a sample.

    With the share f = rank / units and the true trace t, the sample's has the mean
    columns * f + (1 - f) * t, and about the variance (2 columns f (1 - f) + 4 t (1 - f)^2) / units.
    """
    if (free := 1 - rank / units) < 0.1:
        return inf
    excess = max(trace - columns * (1 - free), 0) / free
    at_zero, growth = 2 * columns * (1 - free) / free / units, 4 / units
    half = _ONE_SIDED**2 * growth / 2
    most = excess + half + sqrt(half**2 + _ONE_SIDED**2 * (at_zero + growth * excess))
    return -columns / 2 * log(1 - most / columns) if most < columns else inf


def units_needed(columns: float, rank: int) -> float:
    """Return how many independent rows bring a usual sample's bound down to a small effect."""
    units = 1.2 * rank + 10
    by_chance = columns * rank + sqrt(2 * columns * rank)  # one standard deviation above its mean
    while most_nats(by_chance / units, columns, rank, units) > SMALL:
        units *= 1.1
    return units
