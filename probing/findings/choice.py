"""The probe to use, what each measure would pick instead, and whether that matters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from probing.core.measures import CRITERIA, MEASURES, NEGLIGIBLE, LossUnit
from probing.core.spec import Data, Fit, Optimizer, Probe, Representation
from probing.findings.groups import Group, best
from probing.findings.intervals import Estimate
from probing.findings.measured import Measured
from probing.findings.names import recipe_name
from probing.findings.settings import Draw
from probing.findings.text import joined

Agreement = Literal["agree", "disagree", "inconclusive"]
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
    test: Mapping[str, Estimate]  # by measure
    inflated: tuple[str, ...] = ()  # the criteria whose control does worse than the prior
    # From Python, the trained probe of the seed with the lowest dev loss.
    model: Any = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Recommendation:
    """What one kind of control says of the probe recommended for a data set and representation."""

    data: Data
    representation: Representation
    unit: str | None
    task_seed: int | None  # None also where several draws are pooled
    settings: int  # how many were tried with these controls
    picks: Mapping[str, Choice]  # by the measure that picked it
    recommended: Choice  # the lowest dev loss; the same probe whatever the controls
    verdict: Agreement
    reason: str
    decodable: bool  # by the recommended probe
    loss_unit: LossUnit
    draw: Draw = field(default=Draw(None, ()), repr=False)
    compared: bool = True  # whether these controls were run for it and for another setting

    @property
    def outcome(self) -> str:
        """The verdict, with its two ways of being inconclusive kept apart."""
        if self.verdict != "inconclusive":
            return self.verdict
        return "too uncertain" if self.compared else "never run"


def picks_of(group: Group) -> dict[str, Measured]:
    candidates = {name: group.having(name, "loss") for name in PICKERS}
    return {name: best(members, name) for name, members in candidates.items() if members}


def recommend(
    group: Group, leader: Measured, units: LossUnit, models: Mapping[Fit, Any]
) -> Recommendation:
    """Compare the `leader`, which has the lowest dev loss, with each criterion's own pick."""

    def choice(member: Measured) -> Choice:
        fit, here = member.fit, member in group.members
        names = [n for n, m in MEASURES.items() if n in member.test and (here or not m.control)]
        return Choice(
            *(member.setting.id, recipe_name(fit), fit.probe, fit.optimizer, fit.max_steps),
            seeds=member.setting.seeds,
            test={name: member.shown(name, units) for name in names},
            inflated=tuple(filter(member.inflated, names)),
            model=models.get(fit),
        )

    chosen, picks = group.with_recipe(leader.fit) or leader, picks_of(group)
    verdict, reason = _judge(group, picks, chosen)
    return Recommendation(
        data=chosen.fit.data,
        representation=chosen.fit.representation,
        unit=group.first.unit,
        task_seed=group.first.task_seed,
        settings=len(group.having("loss")),
        picks={name: choice(member) for name, member in picks.items()},
        recommended=choice(chosen),
        verdict=verdict,
        reason=reason,
        decodable=leader.decodable,
        loss_unit=units,
        draw=group.first.draw,
        compared=bool(group.first.unit) and chosen in group.members and len(group.members) > 1,
    )


def _judge(group: Group, picks: Mapping[str, Measured], chosen: Measured) -> tuple[Agreement, str]:
    """Ask on test how far each criterion's own pick is from the recommended probe, either way."""
    if not group.first.unit:
        return "inconclusive", "There are no complete controls to compare it with."
    if chosen not in group.members:
        return "inconclusive", "These controls were not run for the recommended probe."
    if len(group.members) == 1:
        return "inconclusive", "Only one setting was tried, so there was nothing to choose."
    gaps = {
        name: picks[name].minus(chosen, name)
        for name in CRITERIA
        if picks.get(name, chosen) is not chosen
    }
    if not gaps:
        return "agree", "Every criterion picks this probe too."
    for sign, word in ((1, "better"), (-1, "worse")):
        if clear := _clear({name: gap * sign for name, gap in gaps.items()}):
            by = joined(MEASURES[name].title for name in clear)
            return "disagree", f"By {by}, the criterion's own pick is clearly {word} on test."
    if all(gap.low > -NEGLIGIBLE and gap.high < NEGLIGIBLE for gap in gaps.values()):
        return "agree", "The criteria pick different probes, but the differences are negligible."
    return "inconclusive", "The criteria pick different probes; it is unclear whether that matters."


def _clear(gaps: Mapping[str, Estimate]) -> Sequence[str]:
    return [name for name, gap in gaps.items() if gap.low > 0 and gap.value > NEGLIGIBLE]
