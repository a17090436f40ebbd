"""Which settings stand for their representations, when those are compared on the same data."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from math import isnan

from probing.core.measures import MEASURES
from probing.core.spec import Fit, Representation
from probing.core.tasks import CONDITIONAL, TASKS
from probing.findings.groups import Group, best, competing
from probing.findings.measured import Measured
from probing.grouping import group_by

_ANY = Representation(encoder="", revision="", width=0)


def rivals(groups: Iterable[Group]) -> list[list[Group]]:
    """The groups that differ in their representation alone."""
    scored = (group for group in groups if group.having("loss"))
    sets = group_by(scored, lambda group: (group.first.fit.data, group.first.draw))
    return [found for found in sets.values() if len(found) > 1]


def equally_tuned(groups: Sequence[Group], name: str = "loss") -> list[Measured]:
    """Each group's best setting on dev, among the recipes that all have (if they share any).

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
    """A control function has its encoder's width, so across widths the gains differ by it too."""
    control = MEASURES[name].control
    same_width = a.fit.representation.width == b.fit.representation.width
    return same_width or not (control and TASKS[control].random_vectors)


def shortest_codes(groups: Iterable[Group]) -> list[Measured]:
    """For each data, representation and order of the training labels."""
    coded = (m for group in groups for m in group.members if not isnan(m.codelength))
    alike = group_by(coded, lambda m: (m.fit.data, m.fit.representation, m.setting.task_seed))
    return [min(competing(own, "codelength"), key=lambda m: m.codelength) for own in alike.values()]


def conditioned(groups: Iterable[Group]) -> list[Measured]:
    """For each data, representation and baseline. Not by the gap, which a poor baseline widens."""
    found = (member for group in groups for member in group.having("conditional_bits"))
    alike = group_by(found, lambda m: (m.fit.data, m.fit.representation, m.setting.baseline))
    return [
        min(competing(own, *CONDITIONAL), key=lambda member: member.dev_loss("conditional"))
        for own in alike.values()
    ]


def recipe_of(member: Measured) -> Fit:
    return replace(member.fit, representation=_ANY)
