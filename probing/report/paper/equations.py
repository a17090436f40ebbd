"""The paper's equations: bounds on I(T;R) for any data, and exact errors where p(T|R) is known."""

from collections.abc import Iterator, Sequence
from math import log, nan
from statistics import fmean

from probing.core.measures import MEASURES, LossUnit, per_nat
from probing.core.records import Truth
from probing.core.tasks import CONTROL_TASKS
from probing.findings.choice import picks_of
from probing.findings.findings import Findings
from probing.findings.groups import Group, best
from probing.findings.intervals import UNKNOWN, Estimate, contrast
from probing.findings.measured import Measured
from probing.findings.names import Names, recipe_name
from probing.findings.scores import label_entropy
from probing.findings.tables import (
    Row,
    estimate_columns,
    group_columns,
    label_columns,
    recipe_columns,
)
from probing.findings.text import joined, number
from probing.grouping import group_by
from probing.report.document import Block, Fold, Section
from probing.report.sections.common import SourceRow, sheet_of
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


def information_rows(groups: Sequence[Group], names: Names, units: LossUnit) -> Iterator[Row]:
    """Yield each group's bound on the information, from the probe with the lowest dev loss."""
    for group in groups:
        if not group.having("acc"):
            continue
        member, summary = best(group.having("loss"), "loss"), group.first.summary
        labels = label_entropy(summary)
        loss = member.estimate("loss")
        # loss = H(T) - I(T;R) + KL, and KL is never negative.
        bound = Estimate(labels - loss.value, labels - loss.high, labels - loss.low)
        gap, expected = UNKNOWN, nan
        if group.first.unit == "token":
            # Equation 3: at best, the control task's loss is ln K and the control function's H(T).
            gap = contrast([member.tally("t_ent")], [member.tally("f_ent")])
            expected = log(len(summary.classes)) - labels
        columns = (
            {"entropy": labels * per_nat(units)}
            | estimate_columns("information_bound", bound * per_nat(units))
            | estimate_columns("t_ent_less_f_ent", gap * per_nat(units))
            | {"log_k_less_entropy": expected * per_nat(units)}
        )
        yield _row(member, columns, names, units)


def truth_rows(groups: Sequence[Group], names: Names, units: LossUnit) -> Iterator[Row]:
    for member in (member for group in groups for member in group.members):
        if not (truth := truth_of(member, "probing")):
            continue
        information = true_information(truth)
        values = {"true_information": information, "kl": truth.kl}
        task, function = (truth_of(member, control) for control in CONTROL_TASKS)
        values["kl_control_task"] = task.kl if task else nan
        values["kl_control_function"] = function.kl if function else nan
        values["true_gain"] = information - true_information(function) if function else nan
        values["delta_h"] = information - member.test.get("t_ent", nan)  # Equation 1
        values["delta_p"] = values["true_gain"] - member.test.get("f_ent", nan)  # Equation 2
        scaled = {name: value * per_nat(units) for name, value in values.items()}
        yield _row(member, scaled, names, units)


def regret_rows(groups: Sequence[Group], names: Names, units: LossUnit) -> Iterator[Row]:
    """Yield how much further from p(T|R) each measure's pick on dev is than the best probe."""
    for group in groups:
        truths = {m: truth for m in group.members if (truth := truth_of(m, "probing"))}
        if not truths:
            continue
        least = min(truth.kl for truth in truths.values())
        picks = picks_of(group)
        for name, member in (picks | {"recommended": picks["loss"]}).items():
            truth = truths[member]
            values = {"true_information": true_information(truth), "kl": truth.kl}
            values |= {"best_kl": least, "regret": truth.kl - least}
            scaled = {column: value * per_nat(units) for column, value in values.items()}
            yield _row(member, {"criterion": name, "n": len(truths)} | scaled, names, units)


def _row(member: Measured, columns: Row, names: Names, units: LossUnit) -> Row:
    """Return a table's row: what the setting is, then the `columns`, then its labels."""
    setting = member.setting
    recipe = recipe_columns(member.fit) | {"probe": recipe_name(member.fit)}
    about = {"id": setting.id} | group_columns(setting) | recipe
    return about | columns | {"loss_unit": units} | label_columns(setting, names)


def true_information(truth: Truth) -> float:
    return truth.entropy - truth.conditional_entropy


def truth_of(member: Measured, task: str) -> Truth | None:
    """Return the true entropies and KL on test, as means over the setting's seeds."""
    if not (truths := [found.truth for found in member.test_scores(task) if found.truth]):
        return None
    return Truth(
        fmean(truth.entropy for truth in truths),
        fmean(truth.conditional_entropy for truth in truths),
        fmean(truth.kl for truth in truths),
    )


def truth(findings: Findings) -> Section:
    groups = findings.distinct_groups
    errors = Fold("Each probe's errors", [_errors(findings, group) for group in groups])
    blocks: list[Block] = [_regret(findings), errors]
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
    rows: list[SourceRow] = []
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


def _regret(findings: Findings) -> Sheet:
    rows: list[SourceRow] = []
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
    return sheet_of(findings, "regret", caption, rows, labels=1)


def _errors(findings: Findings, group: Group) -> Sheet:
    names, fit = findings.names, group.first.fit
    found = sorted(truth_rows([group], names, findings.units), key=lambda row: row["kl"])
    rows: list[SourceRow] = [
        (fit, {"probe": row["probe"]} | {title: Value(row[name]) for name, title in ERRORS.items()})
        for row in found[:SHOWN]
    ]
    which = f"The {SHOWN} probes of {len(found):,}" if len(found) > SHOWN else "The probes"
    controls = names.controls(group.first.draw)
    caption = f"{which} from the lowest KL up, in {findings.units}, with {controls}."
    return sheet_of(findings, f"errors {names.key(fit)} {controls}", caption, rows, labels=1)
