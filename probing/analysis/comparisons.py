"""Paired differences between settings, and between representations, on the same data."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from probing.analysis.groups import Group, best
from probing.analysis.intervals import contrast
from probing.analysis.measures import MEASURES, Measured, Units, scale, unit_of
from probing.analysis.names import Names, recipe_name
from probing.analysis.settings import group_by
from probing.analysis.tables import Row
from probing.spec import Fit, Representation

COLUMNS = ("data", "a", "b", "measure", "difference", "low", "high", "distinct", "measured_in")
_ANY = Representation(encoder="", revision="", width=0)


def difference_rows(a: Measured, b: Measured, names: Names, units: Units) -> Iterator[Row]:
    """`a` minus `b` on test, for each measure that both have."""
    for name in MEASURES:
        if name in a.test and name in b.test:
            found = contrast([a.tally(name)], [b.tally(name)]) * scale(name, units)
            row: Row = {
                "data": names.data[a.fit.data],
                "a": names.representation[a.fit.representation],
                "b": names.representation[b.fit.representation],
                "measure": name,
                **{"difference": found.value, "low": found.low, "high": found.high},
                "distinct": found.low > 0 or found.high < 0,
                "measured_in": unit_of(name, units),
                "unit": a.setting.unit if a.setting.unit == b.setting.unit else None,
            }
            for side, member in (("a", a), ("b", b)):
                setting = member.setting
                row[f"id_{side}"] = setting.id
                row[f"probe_{side}"] = recipe_name(setting.fit)
                row[f"controls_{side}"] = names.controls(setting.unit, setting.task_seed)
            yield row


def rivals(groups: Iterable[Group]) -> list[list[Group]]:
    """The groups that differ in their representation alone."""
    sets = group_by(
        (group for group in groups if group.having("loss")),
        lambda group: (group.first.fit.data, group.first.unit, group.first.task_seed),
    )
    return [found for found in sets.values() if len(found) > 1]


def equally_tuned(groups: Sequence[Group], name: str = "loss") -> list[Measured]:
    """Each group's best setting on dev, among the recipes that all have (if they share any).

    Otherwise a representation would win for having been given a larger grid.
    """
    candidates = [group.having(name) for group in groups]
    shared = set.intersection(*({_recipe(member) for member in found} for found in candidates))
    return [best([m for m in found if _recipe(m) in shared] or found, name) for found in candidates]


def comparison_rows(groups: Iterable[Group], names: Names, units: Units) -> Iterator[Row]:
    for found in rivals(groups):
        for pair in combinations(found, 2):
            a, b = equally_tuned(pair)
            yield from difference_rows(a, b, names, units)


def _recipe(member: Measured) -> Fit:
    return replace(member.fit, representation=_ANY)
