"""The paper's Table 1 and its kin: how far the measures agree on the order of the settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from math import atanh, isnan, nan, sqrt, tanh

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from probing.core.measures import CRITERIA, MEASURES, LossUnit
from probing.findings.findings import Findings
from probing.findings.groups import Group
from probing.findings.intervals import UNKNOWN
from probing.findings.measured import Measured
from probing.findings.names import Names
from probing.findings.tables import Row, estimate_columns, frame, group_columns, label_columns
from probing.report.notes import model_labelled
from probing.report.paper.rules import RuleTest
from probing.report.sections.common import SourceRow, sheet_of
from probing.report.sheet import DOUBTFUL, Cell, Sheet, Value

TABLE_1 = (("t_acc", "f_ent"), ("t_acc", "t_ent"), ("f_acc", "f_ent"))
RANKINGS = (*CRITERIA, "acc", "loss", "compression", "conditional_bits")  # what can rank probes
ENOUGH_SETTINGS = 10
SHUFFLES = 200
CORRELATION_COLUMNS = ("lang", "unit", "x", "y", "rho", "low", "high", "n", "note")
ECHO = 0.95  # from this rho up, a criterion says nothing that accuracy does not
PAIRS = [f"({x}, {y})" for x, y in TABLE_1]
PUBLISHED = Sheet(
    ["language", *PAIRS],
    [
        ["English", *(Value(rho, digits=4) for rho in (0.1615, 0.1334, 0.1763))],
        ["French", *(Value(rho, digits=4) for rho in (0.0906, 0.0606, 0.1295))],
        ["Spanish", *(Value(rho, digits=4) for rho in (0.1360, 0.0560, 0.1254))],
    ],
    caption="Table 1 of Zhu and Rudzicz (2020), as published. These are not your results.",
    name="published_table_1",
)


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
    ranks = pd.DataFrame(sides).rank(axis=1)  # ties averaged; importing scipy.stats takes a second
    rho = float(np.asarray(np.corrcoef(np.asarray(ranks, np.float64)))[0, 1])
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


def correlations_table(groups: Iterable[Group], names: Names) -> pd.DataFrame:
    rows = (
        _group_row(group, names, x=x, y=y, **asdict(between(group, x, y)))
        for group in groups
        if group.having("t_acc")
        for x, y in TABLE_1
    )
    return frame(rows, CORRELATION_COLUMNS)


def agreement_table(groups: Iterable[Group], names: Names) -> pd.DataFrame:
    """Return rho for each pair of measures. Where x is y, it is between two halves of the seeds."""
    rows = []
    for group in groups:
        present = [name for name in RANKINGS if group.having(name)]
        found = {(x, y): between(group, x, y) for x, y in combinations(present, 2)}
        found |= {(x, x): between_seed_halves(group, x) for x in present if x in MEASURES}
        rows += [_group_row(group, names, x=x, y=y, **asdict(c)) for (x, y), c in found.items()]
    return frame(rows, CORRELATION_COLUMNS)


def id_lists_table(groups: Iterable[Group], names: Names) -> pd.DataFrame:
    rows = []
    for group in groups:
        for x, y in TABLE_1:
            values = [[member.test[name] for member in group.having(x, y)] for name in (x, y)]
            if len(values[0]) >= 3 and not isnan(rho := spearman(*values)):
                figure, least, most = id_list_correlation(*values)
                found = {"id_list_rho": figure, "shuffled_min": least, "shuffled_max": most}
                rows.append(_group_row(group, names, x=x, y=y, **found, rho=rho, n=len(values[0])))
    return frame(rows)


def rules_table(
    tested: Mapping[Group, Sequence[RuleTest]], names: Names, units: LossUnit
) -> pd.DataFrame:
    return frame(
        group_columns(group.first)
        | {"rule": found.rule.number, "claim": found.rule.claim}
        | {"criterion": found.criterion, "verdict": found.outcome}
        | estimate_columns("difference", (found.difference or UNKNOWN) * measure.scale(units))
        | {"measured_in": measure.shown_in(units), "compared": found.compared}
        | label_columns(group.first, names)
        for group, own in tested.items()
        for found in own
        for measure in [MEASURES[found.criterion]]
    )


def _group_row(group: Group, names: Names, **columns: object) -> Row:
    return group_columns(group.first) | columns | label_columns(group.first, names)


def ranked_groups(findings: Findings) -> list[Group]:
    """Return the main groups with controls and enough settings for a rank correlation."""
    return [group for group in findings.main_groups if len(group.having("t_acc")) > 2]


def table_1(findings: Findings) -> Sheet:
    rows: list[SourceRow] = []
    for group in ranked_groups(findings):
        found = [between(group, x, y) for x, y in TABLE_1]
        cells: dict[str, Cell] = {"controls": findings.names.draw(group.first.draw)}
        cells["settings"] = Value(found[0].n, digits=0)
        for pair, each in zip(PAIRS, found, strict=True):
            doubt = DOUBTFUL if each.note and not each.note.startswith("undefined") else ""
            cells[pair] = Value(each.rho, each.low, each.high, doubt)
        rows.append((group.first.fit, cells))
    caption = (
        "Spearman's rho over settings [95% interval] between selectivity (t_acc), loss gap "
        "(t_ent), accuracy gap (f_acc) and information gain (f_ent), on test. It corresponds to "
        "Table 1 of Zhu and Rudzicz (2020)."
    )
    return sheet_of(findings, "table_1", caption, rows, labels=1)


def matrix(findings: Findings, group: Group) -> Sheet:
    """Return a table of rho for each pair of measures but loss, where alone less is better."""
    names, fit = findings.names, group.first.fit
    present = [name for name in RANKINGS if name != "loss" and len(group.having(name)) > 2]
    labels = [MEASURES[name].title if name in MEASURES else name for name in present]
    rows: list[list[Cell]] = [
        [label, *(Value(between(group, x, y).rho) for y in present)]
        for label, x in zip(labels, present, strict=True)
    ]
    caption = f"{names.group(group.first)}: Spearman's rho over settings. {_echo(group)}"
    if len(group.first.seeds) > 1:
        halves = (between_seed_halves(group, x).rho if x in MEASURES else nan for x in present)
        rows.append(["seed halves", *map(Value, halves)])
        caption += " The last row sets each measure against itself, from two halves of the seeds."
    name = f"agreement {names.key(fit)} {names.draw(group.first.draw)}"
    return Sheet(["measure", *labels], rows, 1, caption, name, model_labelled(names, [fit.data]))


def id_lists(findings: Findings, groups: Sequence[Group]) -> Sheet:
    figures = {"Spearman": "rho", "ID lists": "id_list_rho"}
    figures |= {"shuffled, least": "shuffled_min", "shuffled, most": "shuffled_max"}
    rows: list[SourceRow] = [
        (
            group.first.fit,
            {"controls": row["controls"], "pair": f"({row['x']}, {row['y']})"}
            | {name: Value(row[column]) for name, column in figures.items()},
        )
        for group in groups
        for row in id_lists_table([group], findings.names).to_dict("records")
    ]
    caption = "The notebook's statistic on your results, and its range over 200 orders of the rows."
    return sheet_of(findings, "id_lists", caption, rows, labels=2)


def _echo(group: Group) -> str:
    """Say whether the controls tell the user anything that plain accuracy does not."""
    found = {name: between(group, name, "acc") for name in ("t_acc", "f_ent")}
    if isnan(found["t_acc"].rho + found["f_ent"].rho):
        return "A dash is undefined, as the values are constant."
    if not (echoes := [MEASURES[name].title for name, each in found.items() if each.rho >= ECHO]):
        return "These controls rank probes differently from plain accuracy."
    which = "These controls" if len(echoes) > 1 else f"In {echoes[0]}, these controls"
    return f"{which} merely re-rank probes by plain accuracy."
