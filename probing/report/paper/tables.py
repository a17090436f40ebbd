"""The tables behind the paper's Table 1 and its rules of thumb."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import combinations
from math import isnan

import pandas as pd

from probing.core.measures import MEASURES, LossUnit
from probing.findings.groups import Group
from probing.findings.intervals import UNKNOWN
from probing.findings.names import Names
from probing.findings.tables import Row, estimate_columns, frame, group_columns, label_columns
from probing.report.paper import agreement
from probing.report.paper.agreement import RANKINGS
from probing.report.paper.rules import RuleTest

CORRELATION_COLUMNS = ("lang", "unit", "x", "y", "rho", "low", "high", "n", "note")


def correlations_table(groups: Iterable[Group], names: Names) -> pd.DataFrame:
    rows = (
        _group_row(group, names, x=x, y=y, **asdict(agreement.between(group, x, y)))
        for group in groups
        if group.having("t_acc")
        for x, y in agreement.TABLE_1
    )
    return frame(rows, CORRELATION_COLUMNS)


def agreement_table(groups: Iterable[Group], names: Names) -> pd.DataFrame:
    """Return rho for each pair of measures. Where x is y, it is between two halves of the seeds."""
    rows = []
    for group in groups:
        present = [name for name in RANKINGS if group.having(name)]
        found = {(x, y): agreement.between(group, x, y) for x, y in combinations(present, 2)}
        found |= {(x, x): agreement.between_seed_halves(group, x) for x in present if x in MEASURES}
        rows += [_group_row(group, names, x=x, y=y, **asdict(c)) for (x, y), c in found.items()]
    return frame(rows, CORRELATION_COLUMNS)


def id_lists_table(groups: Iterable[Group], names: Names) -> pd.DataFrame:
    rows = []
    for group in groups:
        for x, y in agreement.TABLE_1:
            values = [[member.test[name] for member in group.having(x, y)] for name in (x, y)]
            if len(values[0]) >= 3 and not isnan(rho := agreement.spearman(*values)):
                figure, least, most = agreement.id_list_correlation(*values)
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
