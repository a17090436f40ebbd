"""The paper's Table 1 and its kin, as people read them."""

from collections.abc import Sequence
from math import isnan, nan

from probing.core.measures import MEASURES
from probing.findings.findings import Findings
from probing.findings.groups import Group
from probing.report.notes import model_labelled
from probing.report.paper import agreement
from probing.report.paper.agreement import RANKINGS, TABLE_1
from probing.report.paper.tables import id_lists_table
from probing.report.sections.common import Row, sheet_of
from probing.report.sheet import DOUBTFUL, Cell, Sheet, Value

ECHO = 0.95  # from this rho up, a criterion says nothing that accuracy does not
PAIRS = [f"({x}, {y})" for x, y in TABLE_1]
PUBLISHED = Sheet(
    ["language", *PAIRS],
    [
        ["English", *(Value(rho, digits=4) for rho in (0.1615, 0.1334, 0.1763))],
        ["French", *(Value(rho, digits=4) for rho in (0.0906, 0.0606, 0.1295))],
        ["Spanish", *(Value(rho, digits=4) for rho in (0.1360, 0.0560, 0.1254))],
    ],
    caption="As published by Zhu and Rudzicz (2020). These are not your results.",
    name="published_table_1",
)


def ranked_groups(findings: Findings) -> list[Group]:
    """Return the main groups with controls and enough settings for a rank correlation."""
    return [group for group in findings.main_groups if len(group.having("t_acc")) > 2]


def table_1(findings: Findings) -> Sheet:
    rows: list[Row] = []
    for group in ranked_groups(findings):
        found = [agreement.between(group, x, y) for x, y in TABLE_1]
        cells: dict[str, Cell] = {"controls": findings.names.draw(group.first.draw)}
        cells["settings"] = Value(found[0].n, digits=0)
        for pair, each in zip(PAIRS, found, strict=True):
            doubt = DOUBTFUL if each.note and not each.note.startswith("undefined") else ""
            cells[pair] = Value(each.rho, each.low, each.high, doubt)
        rows.append((group.first.fit, cells))
    caption = (
        "The paper's Table 1: Spearman's rho over settings [95% interval] between selectivity "
        "(t_acc), loss gap (t_ent), accuracy gap (f_acc) and information gain (f_ent), on test."
    )
    return sheet_of(findings, "table_1", caption, rows, labels=1)


def matrix(findings: Findings, group: Group) -> Sheet:
    """Return a table of rho for each pair of measures but loss, where alone less is better."""
    names, fit = findings.names, group.first.fit
    present = [name for name in RANKINGS if name != "loss" and len(group.having(name)) > 2]
    labels = [MEASURES[name].title if name in MEASURES else name for name in present]
    rows: list[list[Cell]] = [
        [label, *(Value(agreement.between(group, x, y).rho) for y in present)]
        for label, x in zip(labels, present, strict=True)
    ]
    caption = f"{names.group(group.first)}: Spearman's rho over settings. {_echo(group)}"
    if len(group.first.seeds) > 1:
        halves = (
            agreement.between_seed_halves(group, x).rho if x in MEASURES else nan for x in present
        )
        rows.append(["seed halves", *map(Value, halves)])
        caption += " The last row sets each measure against itself, from two halves of the seeds."
    name = f"agreement {names.key(fit)} {names.draw(group.first.draw)}"
    return Sheet(["measure", *labels], rows, 1, caption, name, model_labelled(names, [fit.data]))


def id_lists(findings: Findings, groups: Sequence[Group]) -> Sheet:
    figures = {"Spearman": "rho", "ID lists": "id_list_rho"}
    figures |= {"shuffled, least": "shuffled_min", "shuffled, most": "shuffled_max"}
    rows: list[Row] = [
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
    found = {name: agreement.between(group, name, "acc") for name in ("t_acc", "f_ent")}
    if isnan(found["t_acc"].rho + found["f_ent"].rho):
        return "A dash is undefined, as the values are constant."
    if not (echoes := [MEASURES[name].title for name, each in found.items() if each.rho >= ECHO]):
        return "These controls rank probes differently from plain accuracy."
    which = "These controls" if len(echoes) > 1 else f"In {echoes[0]}, these controls"
    return f"{which} merely re-rank probes by plain accuracy."
