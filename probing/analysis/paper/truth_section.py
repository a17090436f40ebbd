"""The paper's equations: how far probes and criteria are from the truth."""

from collections.abc import Iterator
from statistics import fmean

from probing.analysis.groups import Group
from probing.analysis.paper.equations import information_rows, regret_rows, truth_rows
from probing.analysis.report.document import Block, Fold, Section
from probing.analysis.report.sections.common import Row, sheet_of
from probing.analysis.sheet import Cell, Sheet, Value
from probing.analysis.study import Analysis
from probing.analysis.text import joined, number
from probing.grouping import group_by
from probing.measures import MEASURES

SHOWN = 30  # probes of a group
INTRO = (
    "On synthetic data the true probabilities are known, and so is the true information, I(T;R). "
    "The paper's Equations 1 and 2 give the errors of two criteria as estimates of it: Delta_h for "
    "the loss gap, and Delta_p for the information gain."
)
ERRORS = {
    **{"kl": "KL", "kl_control_task": "KL, control task"},
    **{"kl_control_function": "KL, random vectors", "delta_h": "Delta_h", "delta_p": "Delta_p"},
}


def truth(analysis: Analysis) -> Section:
    groups = analysis.distinct_groups
    blocks: list[Block] = [*_regret(analysis)]
    blocks.append(Fold("Each probe's errors", [_errors(analysis, group) for group in groups]))
    takeaway = _takeaway(analysis)
    return Section("Known truth", "How close to the truth?", INTRO, blocks, takeaway, leads=True)


def _takeaway(analysis: Analysis) -> str:
    """Of the groups that had a choice to make."""
    groups = [group for group in analysis.distinct_groups if group.first.unit]
    rows = (row for row in regret_rows(groups, analysis.names, analysis.units) if row["n"] > 1)
    regrets = {
        name: fmean(row["regret"] for row in own)
        for name, own in group_by(rows, lambda row: row["criterion"]).items()
    }
    if not (shown := [name for name in ("loss", "t_acc", "f_ent") if name in regrets]):
        return ""
    costs = joined(f"{number(regrets[name])} by {MEASURES[name].title}" for name in shown)
    return (
        "Against the probe that is closest to the truth, choosing on dev costs on average "
        f"{costs} (in {analysis.units})."
    )


def bound(analysis: Analysis, groups: list[Group]) -> Sheet:
    """The lower bound on the information, and the check of Equation 3."""
    rows: list[Row] = []
    for group in groups:
        for row in information_rows([group], analysis.names, analysis.units):
            lower, gap = (
                Value(row[name], row[f"{name}_low"], row[f"{name}_high"])
                for name in ("information_bound", "t_ent_less_f_ent")
            )
            cells: dict[str, Cell] = {"controls": row["controls"], "H(T)": Value(row["entropy"])}
            cells |= {"H(T) - loss": lower, "t_ent - f_ent": gap}
            rows.append(
                (group.first.fit, cells | {"log K - H(T)": Value(row["log_k_less_entropy"])})
            )
    caption = (
        f"In {analysis.units} per test example [95% interval]. H(T), the labels' entropy, less the "
        "best probe's loss is a lower bound on the information."
    )
    if any(group.first.unit == "token" for group in groups):
        caption += " With K labels and token controls, the last two columns should be close."
    return sheet_of(analysis, "information", caption, rows, labels=1)


def _regret(analysis: Analysis) -> Iterator[Sheet]:
    rows: list[Row] = []
    for group in analysis.distinct_groups:
        if found := list(regret_rows([group], analysis.names, analysis.units)):
            cells: dict[str, Cell] = {"controls": found[0]["controls"]}
            cells["lowest KL"] = Value(found[0]["best_kl"])
            for row in (row for row in found if row["criterion"] != "recommended"):
                name = row["criterion"]
                title = MEASURES[name].title if name in MEASURES else name.replace("_", " ")
                cells[f"by {title}"] = Value(row["regret"])
            rows.append((group.first.fit, cells))
    caption = (
        "Regret: the test KL of the probe that each measure picks on dev, less the lowest of any "
        f"probe tried, in {analysis.units} per example. 0 is the best possible pick."
    )
    yield sheet_of(analysis, "regret", caption, rows, labels=1)


def _errors(analysis: Analysis, group: Group) -> Sheet:
    names, fit = analysis.names, group.first.fit
    found = sorted(truth_rows([group], names, analysis.units), key=lambda row: row["kl"])
    rows: list[Row] = [
        (fit, {"probe": row["probe"]} | {title: Value(row[name]) for name, title in ERRORS.items()})
        for row in found[:SHOWN]
    ]
    which = f"The {SHOWN} probes of {len(found):,}" if len(found) > SHOWN else "The probes"
    controls = names.controls(group.first.draw)
    caption = f"{which} from the lowest KL up, in {analysis.units}, with {controls}."
    return sheet_of(analysis, f"errors {names.key(fit)} {controls}", caption, rows, labels=1)
