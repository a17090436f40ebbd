"""The information view: bounds on I(T;R) for any data, and exact errors where p(T|R) is known."""

from collections.abc import Iterator, Sequence
from math import log, nan
from statistics import fmean

from probing.core.measures import LossUnit, per_nat
from probing.core.spec import Truth
from probing.core.tasks import CONTROL_TASKS
from probing.findings.choice import picks_of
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
        yield (
            _about(member)
            | {"entropy": labels * per_nat(units)}
            | estimate_columns("information_bound", bound * per_nat(units))
            | estimate_columns("t_ent_less_f_ent", gap * per_nat(units))
            | {"log_k_less_entropy": expected * per_nat(units), "loss_unit": units}
            | label_columns(member.setting, names)
        )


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
        yield _about(member) | scaled | {"loss_unit": units} | label_columns(member.setting, names)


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
            yield (
                _about(member)
                | {"criterion": name, "n": len(truths)}
                | {column: value * per_nat(units) for column, value in values.items()}
                | {"loss_unit": units}
                | label_columns(member.setting, names)
            )


def _about(member: Measured) -> Row:
    setting = member.setting
    recipe = recipe_columns(member.fit) | {"probe": recipe_name(member.fit)}
    return {"id": setting.id} | group_columns(setting) | recipe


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
