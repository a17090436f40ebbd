"""The paper's equations: how far probes and criteria are from the truth."""

from collections.abc import Iterator
from statistics import fmean

from probing.core.measures import MEASURES
from probing.findings.findings import Findings
from probing.findings.groups import Group
from probing.findings.text import joined, number
from probing.grouping import group_by
from probing.report.document import Block, Fold, Section
from probing.report.paper.equations import information_rows, regret_rows, truth_rows
from probing.report.sections.common import Row, sheet_of
from probing.report.sheet import Cell, Sheet, Value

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


def truth(findings: Findings) -> Section:
    groups = findings.distinct_groups
    blocks: list[Block] = [*_regret(findings)]
    blocks.append(Fold("Each probe's errors", [_errors(findings, group) for group in groups]))
    takeaway = _takeaway(findings)
    return Section("Known truth", "How close to the truth?", INTRO, blocks, takeaway, leads=True)


def _takeaway(findings: Findings) -> str:
    """Say what choosing on dev costs on average, in the groups that had a choice to make."""
    groups = [group for group in findings.distinct_groups if group.first.unit]
    rows = (row for row in regret_rows(groups, findings.names, findings.units) if row["n"] > 1)
    regrets = {
        name: fmean(row["regret"] for row in own)
        for name, own in group_by(rows, lambda row: row["criterion"]).items()
    }
    if not (shown := [name for name in ("loss", "t_acc", "f_ent") if name in regrets]):
        return ""
    costs = joined(f"{number(regrets[name])} by {MEASURES[name].title}" for name in shown)
    return (
        "Against the probe that is closest to the truth, choosing on dev costs on average "
        f"{costs} (in {findings.units})."
    )


def bound(findings: Findings, groups: list[Group]) -> Sheet:
    """Return a table of the lower bound on the information, with the check of Equation 3."""
    rows: list[Row] = []
    for group in groups:
        for row in information_rows([group], findings.names, findings.units):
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
        f"In {findings.units} per test example [95% interval]. H(T), the labels' entropy, less the "
        "best probe's loss is a lower bound on the information."
    )
    if any(group.first.unit == "token" for group in groups):
        caption += " With K labels and token controls, the last two columns should be close."
    return sheet_of(findings, "information", caption, rows, labels=1)


def _regret(findings: Findings) -> Iterator[Sheet]:
    rows: list[Row] = []
    for group in findings.distinct_groups:
        if found := list(regret_rows([group], findings.names, findings.units)):
            cells: dict[str, Cell] = {"controls": found[0]["controls"]}
            cells["lowest KL"] = Value(found[0]["best_kl"])
            for row in (row for row in found if row["criterion"] != "recommended"):
                name = row["criterion"]
                title = MEASURES[name].title if name in MEASURES else name.replace("_", " ")
                cells[f"by {title}"] = Value(row["regret"])
            rows.append((group.first.fit, cells))
    caption = (
        "Regret: the test KL of the probe that each measure picks on dev, less the lowest of any "
        f"probe tried, in {findings.units} per example. 0 is the best possible pick."
    )
    yield sheet_of(findings, "regret", caption, rows, labels=1)


def _errors(findings: Findings, group: Group) -> Sheet:
    names, fit = findings.names, group.first.fit
    found = sorted(truth_rows([group], names, findings.units), key=lambda row: row["kl"])
    rows: list[Row] = [
        (fit, {"probe": row["probe"]} | {title: Value(row[name]) for name, title in ERRORS.items()})
        for row in found[:SHOWN]
    ]
    which = f"The {SHOWN} probes of {len(found):,}" if len(found) > SHOWN else "The probes"
    controls = names.controls(group.first.draw)
    caption = f"{which} from the lowest KL up, in {findings.units}, with {controls}."
    return sheet_of(findings, f"errors {names.key(fit)} {controls}", caption, rows, labels=1)
