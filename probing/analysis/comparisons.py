"""Which settings stand for their representations, when those are compared on the same data."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from probing.analysis.groups import Group, best
from probing.analysis.measured import Measured
from probing.grouping import group_by
from probing.measures import MEASURES
from probing.spec import Fit, Representation
from probing.tasks import TASKS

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
    shared = set.intersection(*({_recipe(member) for member in found} for found in candidates))
    return [best([m for m in found if _recipe(m) in shared] or found, name) for found in candidates]


def compared_pairs(groups: Iterable[Group]) -> Iterator[list[Measured]]:
    return (equally_tuned(pair) for found in rivals(groups) for pair in combinations(found, 2))


def is_comparable(a: Measured, b: Measured, name: str) -> bool:
    """A control function has its encoder's width, so across widths the gains differ by it too."""
    control = MEASURES[name].control
    same_width = a.fit.representation.width == b.fit.representation.width
    return same_width or not (control and TASKS[control].random_vectors)


def _recipe(member: Measured) -> Fit:
    return replace(member.fit, representation=_ANY)
