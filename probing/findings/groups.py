"""The sets of settings that may be ranked against each other."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from probing.core.measures import MEASURES
from probing.core.spec import Data, Fit, Representation
from probing.findings.measured import Measured
from probing.findings.names import Names
from probing.findings.settings import Setting
from probing.grouping import group_by


@dataclass(frozen=True, eq=False)
class Group:
    """Settings on the same data, representation and controls, simplest first."""

    members: tuple[Measured, ...]

    @property
    def first(self) -> Setting:
        """Any member speaks for what they all share."""
        return self.members[0].setting

    def having(self, *names: str) -> list[Measured]:
        return [member for member in self.members if all(name in member.test for name in names)]

    def with_recipe(self, fit: Fit) -> Measured | None:
        return next((member for member in self.having("loss") if member.fit == fit), None)

    @property
    def pooled_elsewhere(self) -> bool:
        """Whether it is one draw among several, whose mean another group holds."""
        return all(member.setting.draws and not member.setting.pooled for member in self.members)


def groups_of(settings: Iterable[Measured]) -> list[Group]:
    def shared(member: Measured) -> tuple[object, ...]:
        fit, setting = member.fit, member.setting
        baseline = setting.baseline if setting.extra else None
        return fit.data, fit.representation, setting.draw, baseline

    return [Group(tuple(members)) for members in group_by(settings, shared).values()]


def competing(members: Sequence[Measured], *tasks: str) -> Sequence[Measured]:
    """Return the settings that may be chosen, or all of them if none may.

    A seed that diverged rules its setting out, since the survivors are a lucky sample. So does a
    solver that did not converge, since its scores are not those of the probe that the recipe names.
    """

    def is_sound(setting: Setting) -> bool:
        runs = (draw.runs.get(task, {}) for task in tasks for draw in setting.averaged)
        stops = {result.stop for by_seed in runs for result in by_seed.values()}
        return stops.isdisjoint({"diverged", "unconverged"})

    return [member for member in members if is_sound(member.setting)] or members


def best(members: Sequence[Measured], name: str) -> Measured:
    """The choice that a measure makes on dev. A tie goes to the simpler setting."""
    if name == "loss":
        return min(competing(members, "probing"), key=Measured.dev_loss)
    tasks = MEASURES[name].tasks if name in MEASURES else ("codelength",)
    return max(competing(members, *tasks), key=lambda member: member.dev[name])


def by_model(
    groups: Iterable[Group], names: Names
) -> dict[tuple[Data, Representation], list[Group]]:
    """The groups of each data and model, whatever their layers and controls."""
    return group_by(
        (group for group in groups if not group.first.extra),
        lambda group: (group.first.fit.data, names.model_of[group.first.fit.representation]),
    )


def main_layer(groups: Sequence[Group]) -> list[Group]:
    """Of one encoder's groups, those of the layer with most settings, then lowest dev loss."""

    def merit(layer: list[Group]) -> tuple[int, float]:
        members = [member for group in layer for member in group.members]
        return -len({m.fit for m in members}), best(members, "loss").dev_loss()

    return min(group_by(groups, lambda g: g.first.fit.representation).values(), key=merit)
