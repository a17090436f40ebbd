"""The sets of settings that may be ranked against each other, and the best of each set."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import isnan

from probing.core.measures import MEASURES
from probing.core.spec import Data, Fit, Representation
from probing.core.tasks import CONDITIONAL, TASKS
from probing.findings.measured import Measured
from probing.findings.names import Names
from probing.findings.settings import Setting
from probing.grouping import group_by

_ANY = Representation(encoder="", revision="", width=0)


@dataclass(frozen=True, eq=False)
class Group:
    """Settings on the same data, representation and controls, simplest first."""

    members: tuple[Measured, ...]

    @property
    def first(self) -> Setting:
        """The first setting, which has the data, representation and controls that all share."""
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
    """Return the setting that a measure picks on dev. A tie goes to the simpler setting."""
    if name == "loss":
        return min(competing(members, "probing"), key=Measured.dev_loss)
    tasks = MEASURES[name].tasks if name in MEASURES else ("codelength",)
    return max(competing(members, *tasks), key=lambda member: member.dev[name])


def by_model(
    groups: Iterable[Group], names: Names
) -> dict[tuple[Data, Representation], list[Group]]:
    """Collect the groups of each data set and model, whatever their layers and controls."""
    return group_by(
        (group for group in groups if not group.first.extra),
        lambda group: (group.first.fit.data, names.model_of[group.first.fit.representation]),
    )


def main_layer(groups: Sequence[Group]) -> list[Group]:
    """Return the groups of the layer that has the most settings, and then the lowest dev loss."""

    def merit(layer: list[Group]) -> tuple[int, float]:
        members = [member for group in layer for member in group.members]
        return -len({m.fit for m in members}), best(members, "loss").dev_loss()

    return min(group_by(groups, lambda g: g.first.fit.representation).values(), key=merit)


def rivals(groups: Iterable[Group]) -> list[list[Group]]:
    """Return the sets of groups that differ in their representation alone."""
    scored = (group for group in groups if group.having("loss"))
    sets = group_by(scored, lambda group: (group.first.fit.data, group.first.draw))
    return [found for found in sets.values() if len(found) > 1]


def equally_tuned(groups: Sequence[Group], name: str = "loss") -> list[Measured]:
    """Return each group's best setting on dev, among the recipes that all have (if any).

    Otherwise a representation would win for having been given a larger grid.
    """
    candidates = [group.having(name) for group in groups]
    shared = set.intersection(*({recipe_of(member) for member in found} for found in candidates))
    return [
        best([m for m in found if recipe_of(m) in shared] or found, name) for found in candidates
    ]


def compared_pairs(groups: Iterable[Group]) -> Iterator[list[Measured]]:
    return (equally_tuned(pair) for found in rivals(groups) for pair in combinations(found, 2))


def is_comparable(a: Measured, b: Measured, name: str) -> bool:
    """Return whether a measure compares two settings. Random vectors must be of one width."""
    control = MEASURES[name].control
    same_width = a.fit.representation.width == b.fit.representation.width
    return same_width or not (control and TASKS[control].random_vectors)


def shortest_codes(groups: Iterable[Group]) -> list[Measured]:
    """Return the setting with the shortest online code, for each data set, layer and order."""
    coded = (m for group in groups for m in group.members if not isnan(m.codelength))
    alike = group_by(coded, lambda m: (m.fit.data, m.fit.representation, m.setting.task_seed))
    return [min(competing(own, "codelength"), key=lambda m: m.codelength) for own in alike.values()]


def conditioned(groups: Iterable[Group]) -> list[Measured]:
    """Return the conditional probe with the lowest dev loss, for each layer and baseline."""
    found = (member for group in groups for member in group.having("conditional_bits"))
    alike = group_by(found, lambda m: (m.fit.data, m.fit.representation, m.setting.baseline))
    return [
        min(competing(own, *CONDITIONAL), key=lambda member: member.dev_loss("conditional"))
        for own in alike.values()
    ]


def recipe_of(member: Measured) -> Fit:
    return replace(member.fit, representation=_ANY)
