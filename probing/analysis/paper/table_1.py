"""The paper's Table 1 and its kin, as people read them."""

from math import isnan, nan

import pandas as pd

from probing.analysis.groups import Group
from probing.analysis.intervals import Estimate
from probing.analysis.paper import agreement
from probing.analysis.paper.agreement import RANKINGS, TABLE_1, Correlation
from probing.analysis.report.sheets import SOURCE, source_cells
from probing.analysis.study import Analysis
from probing.analysis.text import Sheet, number, with_interval
from probing.measures import MEASURES

NO_TABLE_1 = "No Table 1: it needs class labels and all three tasks, as task=all trains by default."
ECHO = 0.95  # from this rho up, a criterion says nothing that accuracy does not
PAIRS = [f"({x}, {y})" for x, y in TABLE_1]
PUBLISHED = Sheet(
    ["language", "tags", "train / dev / test words", *PAIRS],
    [
        ["English", "17", "177k / 22k / 22k", "0.1615", "0.1334", "0.1763"],
        ["French", "15", "303k / 31k / 8k", "0.0906", "0.0606", "0.1295"],
        ["Spanish", "16", "341k / 33k / 11k", "0.1360", "0.0560", "0.1254"],
    ],
    caption="As published by Zhu and Rudzicz (2020). These are not your results.",
)


def table_1(analysis: Analysis) -> Sheet:
    """Layers with too few settings for a rho are left to correlations.csv."""
    rows = []
    remarks: dict[str, None] = {}
    for group in analysis.distinct_groups:
        setting = group.first
        minor = len(group.members) < 3 and group not in analysis.main_groups
        if minor or not group.having("t_acc"):
            continue
        found = [agreement.between(group, x, y) for x, y in TABLE_1]
        remarks |= {correlation.note: None for correlation in found if correlation.note}
        summary = setting.summary
        words = (sum(split.label_counts) for split in (summary.train, summary.dev, summary.test))
        rows.append(
            [
                *source_cells(setting, analysis.names),
                str(len(summary.classes)),
                " / ".join(f"{amount:,}" for amount in words),
                str(found[0].n),
                *(_rho(c) + " *" * bool(c.note) for c in found),
            ]
        )
    caption = "Spearman's rho between the criteria's test values over n settings [95% interval]."
    if remarks:
        caption += f" * {'; '.join(remarks).capitalize()}."
    return Sheet([*SOURCE, "tags", "train / dev / test words", "n", *PAIRS], rows, 3, caption)


def matrix(group: Group) -> Sheet:
    """Loss is left out, being the one measure where less is better."""
    present = [name for name in RANKINGS if name != "loss" and len(group.having(name)) > 2]
    labels = [{"acc": "accuracy", "conditional_bits": "conditional"}.get(n, n) for n in present]
    rows = [
        [label, *(number(agreement.between(group, x, y).rho) for y in present)]
        for label, x in zip(labels, present, strict=True)
    ]
    halves = [
        agreement.between_seed_halves(group, x).rho if x in MEASURES else nan for x in present
    ]
    return Sheet(["", *labels], [*rows, ["seed halves", *map(number, halves)]])


def id_lists(table: pd.DataFrame) -> Sheet:
    rows = [
        [
            *(row["data"], row["representation"], row["controls"], f"({row['x']}, {row['y']})"),
            *(str(row["n"]), number(row["rho"]), number(row["id_list_rho"])),
            f"{number(row['shuffled_min'])} to {number(row['shuffled_max'])}",
        ]
        for row in table.to_dict("records")
    ]
    return Sheet([*SOURCE, "pair", "n", "Spearman", "ID lists", "with rows shuffled"], rows, 4)


def _rho(correlation: Correlation) -> str:
    if isnan(correlation.rho):
        return "undefined"
    return with_interval(Estimate(correlation.rho, correlation.low, correlation.high))


def echo(group: Group) -> str:
    """Whether the controls tell the user anything that plain accuracy does not."""
    found = {name: agreement.between(group, name, "acc") for name in ("t_acc", "f_ent")}
    if not group.having("t_acc"):
        return ""
    if note := found["t_acc"].note or found["f_ent"].note:
        return f"{note.capitalize()} (n = {len(group.members):,})."
    rhos = (
        f"rho with accuracy: t_acc {number(found['t_acc'].rho)}, f_ent {number(found['f_ent'].rho)}"
    )
    echoes = [name for name, correlation in found.items() if correlation.rho >= ECHO]
    if not echoes:
        return f"These controls rank probes differently from plain accuracy ({rhos})."
    which = "These controls" if len(echoes) > 1 else f"In {echoes[0]}, these controls"
    advice = " For controls that a probe can learn, use task.unit=type."
    return f"{which} merely re-rank probes by plain accuracy ({rhos})." + advice * (
        group.first.unit == "token"
    )
