"""How far the measures agree on the order of a group's settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import atanh, nan, sqrt, tanh

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from probing.core.examples import Floats
from probing.core.measures import CRITERIA
from probing.findings.groups import Group
from probing.findings.measured import Measured

TABLE_1 = (("t_acc", "f_ent"), ("t_acc", "t_ent"), ("f_acc", "f_ent"))
RANKINGS = (*CRITERIA, "acc", "loss", "compression", "conditional_bits")  # what can rank probes
ENOUGH_SETTINGS = 10
SHUFFLES = 200


@dataclass(frozen=True)
class Correlation:
    rho: float
    low: float
    high: float
    n: int
    trajectories: int  # settings that differ only in step budget share one
    note: str  # why rho is undefined or not to be trusted, if so


def spearman(x: ArrayLike, y: ArrayLike) -> float:
    """Return Spearman's rho, or NaN if either side is constant."""
    sides = np.array([x, y], dtype=np.float64)
    if (sides == sides[:, :1]).all(axis=1).any():
        return nan
    rho = float(np.asarray(np.corrcoef(_ranks(sides)))[0, 1])
    return float(np.sign(rho)) if abs(rho) > 1 - 1e-12 else rho


def between(group: Group, x: str, y: str) -> Correlation:
    """Return Spearman's rho of two measures' test values."""
    members = group.having(x, y)
    return _correlate(members, [m.test[x] for m in members], [m.test[y] for m in members])


def between_seed_halves(group: Group, name: str) -> Correlation:
    """Return Spearman's rho of one measure with itself, from alternate seeds.

    Both halves share the test set and the controls, and each has half the seeds. So this shows the
    noise of the seeds alone, and is no ceiling on the other correlations.
    """
    members = [member for member in group.having(name) if len(member.tally(name).seeds) > 1]
    if not members:
        return Correlation(nan, nan, nan, 0, 0, "undefined: needs at least 2 seeds")
    values = [member.tally(name).by_seed for member in members]
    return _correlate(members, [v[::2].mean() for v in values], [v[1::2].mean() for v in values])


def id_list_correlation(x: Sequence[float], y: Sequence[float]) -> tuple[float, float, float]:
    """Return the released notebook's statistic, and its least and greatest over row shuffles.

    It sorts the row numbers by each criterion and correlates the two lists. Unlike Spearman's rho
    of the values, it depends on which number each row happens to have.
    """
    generator = np.random.default_rng(0)
    orders = [np.arange(len(x))] + [generator.permutation(len(x)) for _ in range(SHUFFLES)]
    by_x, by_y = (np.argsort(np.asarray(v)[np.array(orders)], kind="stable") for v in (x, y))
    rho = 1 - 6 * ((by_x - by_y) ** 2).sum(axis=1) / (len(x) * (len(x) ** 2 - 1))
    return float(rho[0]), float(rho[1:].min()), float(rho[1:].max())


def _correlate(members: Sequence[Measured], x: Sequence[float], y: Sequence[float]) -> Correlation:
    n = len(members)
    trajectories = len({member.trajectory for member in members})
    if n < 3:
        return Correlation(nan, nan, nan, n, trajectories, "undefined: needs at least 3 settings")
    rho = spearman(x, y)
    if np.isnan(rho):
        return Correlation(nan, nan, nan, n, trajectories, "undefined: the values are constant")
    note = "too few settings to mean anything" if n < ENOUGH_SETTINGS else ""
    if trajectories < 4:
        note = note or "no interval: the settings are budgets of fewer than 4 training runs"
        return Correlation(rho, nan, nan, n, trajectories, note)
    # Fisher's z with Bonett and Wright's variance. At rho = 1 it would claim certainty, so the
    # interval is then that of an order with one pair of neighbours swapped.
    limit = 1 - 12 / (n * (n**2 - 1))
    z = atanh(min(max(rho, -limit), limit))
    margin = 1.96 * sqrt((1 + rho**2 / 2) / (trajectories - 3))
    return Correlation(
        rho, min(tanh(z - margin), rho), max(tanh(z + margin), rho), n, trajectories, note
    )


def _ranks(rows: Floats | list[list[float]]) -> Floats:
    """Return the ranks within each row, ties averaged. Importing scipy.stats takes a second."""
    return np.asarray(pd.DataFrame(rows).rank(axis=1), np.float64)
