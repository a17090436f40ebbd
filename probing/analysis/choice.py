"""Which probe each criterion picks on dev, and whether the criteria agree."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from probing.analysis.agreement import ranks
from probing.analysis.groups import Group, best
from probing.analysis.intervals import Estimate, contrast
from probing.analysis.measures import (
    CRITERIA,
    MEASURES,
    NEGLIGIBLE,
    Measured,
    Units,
    label_entropy,
    scale,
)
from probing.analysis.names import Names, recipe_name
from probing.spec import Data, Optimizer, Probe, Representation, Unit

Verdict = Literal["agree", "disagree", "inconclusive"]
PICKERS = (*CRITERIA, "acc", "loss", "compression")


@dataclass(frozen=True)
class Choice:
    """A setting that was chosen on dev, and how it does on test."""

    id: str  # its row in the table of criteria
    name: str
    probe: Probe
    optimizer: Optimizer
    max_steps: int | None
    seeds: tuple[int, ...]
    test: Mapping[str, Estimate]  # acc, loss, and the criteria if there are controls


@dataclass(frozen=True)
class Recommendation:
    """The answer for one data, representation and draw of the controls."""

    data: Data
    representation: Representation
    unit: Unit | None
    task_seed: int | None
    settings: int  # how many competed
    picks: Mapping[str, Choice]  # by the measure that picked it
    recommended: Choice  # best mean dev rank over the criteria; without controls, lowest dev loss
    verdict: Verdict
    reason: str
    decodable: bool  # the recommended probe's gain is clearly above 0, and its loss below H(T)
    loss_unit: Units


def recommended(group: Group) -> Measured:
    members = group.having("loss")
    if not group.first.unit:
        return best(members, "loss")
    merit = np.sum([ranks([member.dev[name] for member in members]) for name in CRITERIA], axis=0)
    return best([m for m, rank in zip(members, merit, strict=True) if rank == merit.max()], "loss")


def recommend(group: Group, units: Units) -> Recommendation:
    chosen = recommended(group)
    candidates = {name: group.having(name, "loss") for name in PICKERS}
    picks = {name: best(members, name) for name, members in candidates.items() if members}
    verdict, reason = _judge(group, picks, chosen)
    return Recommendation(
        data=chosen.fit.data,
        representation=chosen.fit.representation,
        unit=group.first.unit,
        task_seed=group.first.task_seed,
        settings=len(candidates["loss"]),
        picks={name: _choice(member, units) for name, member in picks.items()},
        recommended=_choice(chosen, units),
        verdict=verdict,
        reason=reason,
        decodable=_decodable(chosen),
        loss_unit=units,
    )


def heading(answer: Recommendation, names: Names) -> str:
    source = f"{names.data[answer.data]}, {names.representation[answer.representation]}"
    return f"{source}, {names.controls(answer.unit, answer.task_seed)}"


def _choice(member: Measured, units: Units) -> Choice:
    fit = member.fit
    return Choice(
        id=member.setting.id,
        name=recipe_name(fit),
        probe=fit.probe,
        optimizer=fit.optimizer,
        max_steps=fit.max_steps,
        seeds=member.setting.seeds,
        test={n: member.estimate(n) * scale(n, units) for n in MEASURES if n in member.test},
    )


def _decodable(member: Measured) -> bool:
    # A gain alone is not enough: a control that overfits gives one on pure noise.
    informed = member.test["loss"] < label_entropy(member.setting.summary)
    return informed and "f_ent" in member.test and member.estimate("f_ent").low > 0


def _judge(group: Group, picks: Mapping[str, Measured], chosen: Measured) -> tuple[Verdict, str]:
    """Ask on test what each criterion loses by taking the recommended probe, not its own."""
    if not group.first.unit:
        return "inconclusive", "There are no complete controls, so only the dev loss could choose."
    if len(group.members) == 1:
        return "inconclusive", "Only one setting was tried, so there was nothing to choose."
    losses = {
        name: contrast([picks[name].tally(name)], [chosen.tally(name)])
        for name in CRITERIA
        if picks[name] is not chosen
    }
    if not losses:
        return "agree", "All four criteria pick the same probe."
    if clear := [name for name, lost in losses.items() if lost.low > 0 and lost.value > NEGLIGIBLE]:
        return "disagree", f"By {' and by '.join(clear)}, another probe is clearly better on test."
    if all(lost.high < NEGLIGIBLE for lost in losses.values()):
        return "agree", "The criteria pick different probes, but the differences are negligible."
    return "inconclusive", "The criteria pick different probes; it is unclear whether that matters."
