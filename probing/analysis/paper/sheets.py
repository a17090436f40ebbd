"""The readable tables about the paper's claims: its rules of thumb, and its equations."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from probing.analysis.intervals import Estimate
from probing.analysis.paper.rules import JUDGES, Finding
from probing.analysis.report.sheets import SOURCE
from probing.analysis.text import BLANK, Sheet, number, with_interval
from probing.grouping import group_by
from probing.measures import MEASURES, LossUnit

Record = Mapping[Any, Any]


def rules(findings: Sequence[Finding], units: LossUnit, caption: str) -> Sheet:
    def cell(found: Finding) -> str:
        if not found.difference:
            return found.outcome
        shown = found.difference * MEASURES[found.criterion].scale(units)
        return f"{found.outcome}: {with_interval(shown)}"

    rows = [
        [f"{rule.number}. {rule.claim}", found[0].compared, *map(cell, found)]
        for rule, found in group_by(findings, lambda found: found.rule).items()
    ]
    return Sheet(
        ["rule", "compared", *(f"by {MEASURES[n].heading(units)}" for n in JUDGES)],
        rows,
        2,
        caption,
    )


def information(table: pd.DataFrame, units: LossUnit) -> Sheet:
    rows = [
        [
            *_source(row),
            number(row["entropy"]),
            _estimate(row, "information_bound"),
            _estimate(row, "t_ent_less_f_ent"),
            number(row["log_k_less_entropy"]),
        ]
        for row in table.to_dict("records")
    ]
    return Sheet(
        [*SOURCE, "H(T)", "H(T) - loss", "t_ent - f_ent", "log K - H(T)"],
        rows,
        labels=3,
        caption=f"In {units} per test word, for the probe with the lowest dev loss [95% interval, "
        "taking H(T) as exact].",
    )


def regret(table: pd.DataFrame, units: LossUnit) -> Sheet:
    criteria = list(dict.fromkeys(table["criterion"]))
    rows = []
    for source, found in group_by(table.to_dict("records"), _source).items():
        cells = {row["criterion"]: number(row["regret"]) for row in found}
        truth = (number(found[0][name]) for name in ("true_information", "best_kl"))
        rows.append([*source, *truth, *(cells.get(name, BLANK) for name in criteria)])
    return Sheet(
        [*SOURCE, "I(T;R)", "best KL", *criteria],
        rows,
        labels=3,
        caption="Regret: the test KL of the probe that each measure picks on dev, less the lowest "
        f"KL of any probe tried, in {units} per word. 0 is the best possible pick.",
    )


def errors(table: pd.DataFrame, units: LossUnit, shown: int = 30) -> list[Sheet]:
    """Each probe's KL and errors: one table for each group, nearest to the truth first."""
    columns = ("kl", "kl_control_task", "kl_control_function", "delta_h", "delta_p")
    header = ["probe", "KL", "KL, control task", "KL, control function", "Delta_h", "Delta_p"]
    sheets = []
    for source, found in group_by(table.to_dict("records"), _source).items():
        nearest = sorted(found, key=lambda row: row["kl"])[:shown]
        rows = [[row["probe"], *(number(row[name]) for name in columns)] for row in nearest]
        caption = (
            f"{', '.join(source)} controls: I(T;R) = {found[0]['true_information']:.3f} {units}"
        )
        if len(found) > shown:
            caption += f"; the {shown} probes of {len(found):,} with the lowest KL"
        sheets.append(Sheet(header, rows, caption=caption))
    return sheets


def _source(row: Record) -> tuple[str, str, str]:
    return row["data"], row["representation"], row["controls"]


def _estimate(row: Record, name: str) -> str:
    return with_interval(Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"]))
