"""Everything that follows from a set of results, computed when first asked for."""

from collections.abc import Iterable
from functools import cached_property

import pandas as pd

from probing.analysis import comparisons, tables
from probing.analysis.choice import Recommendation, recommend
from probing.analysis.groups import Group, best, by_encoder, groups_of, main_layer
from probing.analysis.measures import Measured, Units
from probing.analysis.names import Names
from probing.analysis.rules import Finding, findings
from probing.analysis.settings import Gap, Setting, gaps, group_by, order, pair, scored
from probing.errors import InputError
from probing.spec import Result


class Analysis:
    """Losses are in `units` per word, intervals are 95%, and every choice is made on dev."""

    def __init__(self, results: Iterable[Result], units: Units) -> None:
        # One order whatever the files' order, so that the same results give the same report.
        unique = {result.fit.key: result for result in results}
        self.results = sorted(unique.values(), key=lambda result: order(result.fit))
        self.units = units

    @cached_property
    def fits(self) -> pd.DataFrame:
        """One row for each fit."""
        return tables.fits_table(self.results, self.names, self.units)

    @cached_property
    def criteria(self) -> pd.DataFrame:
        """One row for each setting and draw of the controls; on test unless named `dev_`."""
        return tables.criteria_table(list(self._by_id.values()), self.names, self.units)

    @cached_property
    def correlations(self) -> pd.DataFrame:
        """The three correlations of the paper's Table 1, for each group of settings."""
        return tables.correlations_table(self.groups, self.names)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """`a` minus `b` on test, for every two representations on the same data and controls."""
        rows = comparisons.comparison_rows(self.groups, self.names, self.units)
        return tables.frame(rows, comparisons.COLUMNS)

    @cached_property
    def recommendations(self) -> tuple[Recommendation, ...]:
        return tuple(recommend(group, self.units) for group in self.groups if group.having("loss"))

    def difference(self, id_a: str, id_b: str) -> pd.DataFrame:
        """One setting minus another on test: a row for each measure, with a paired interval."""
        for name in (id_a, id_b):
            if name not in self._by_id:
                raise InputError(f"no setting has the id {name!r}; see the id column of criteria")
        a, b = self._by_id[id_a], self._by_id[id_b]
        if a.fit.data != b.fit.data:
            raise InputError(
                f"{id_a} is on {self.names.data[a.fit.data]} and {id_b} is on "
                f"{self.names.data[b.fit.data]}; only settings on the same data can be compared"
            )
        rows = comparisons.difference_rows(a, b, self.names, self.units)
        return tables.frame(rows, comparisons.COLUMNS)

    @cached_property
    def names(self) -> Names:
        return Names(self.results)

    @cached_property
    def groups(self) -> list[Group]:
        return groups_of(self._by_id.values())

    @cached_property
    def main_groups(self) -> list[Group]:
        """What the page shows in full: one layer of each data and encoder, larger grids first."""
        layers = [main_layer(encoder) for encoder in by_encoder(self.groups)]
        place = {data: index for index, data in enumerate(self.names.summaries)}
        layers.sort(key=lambda of: (place[of[0].first.fit.data], -max(len(g.members) for g in of)))
        return [group for layer in layers for group in layer]

    @cached_property
    def headline(self) -> dict[Group, Recommendation]:
        """The recommendations for the main groups."""
        groups = (group for group in self.main_groups if group.having("loss"))
        return {group: recommend(group, self.units) for group in groups}

    @cached_property
    def lowest_loss(self) -> list[Measured]:
        """For each data and encoder, the setting of the main layer with the lowest dev loss."""
        members = (member for group in self.main_groups for member in group.having("loss"))
        sources = group_by(members, lambda member: (member.fit.data, member.fit.representation))
        return [best(found, "loss") for found in sources.values()]

    @cached_property
    def findings(self) -> dict[Group, list[Finding]]:
        """The rules of thumb, for each main group with controls."""
        return {group: list(findings(group)) for group in self.main_groups if group.first.unit}

    @cached_property
    def gaps(self) -> list[Gap]:
        return gaps(self._attempts)

    @cached_property
    def _attempts(self) -> list[Setting]:
        return pair(self.results)

    @cached_property
    def _by_id(self) -> dict[str, Measured]:
        return {setting.id: Measured(setting) for setting in scored(self._attempts)}


def analyse(results: Iterable[Result], *, units: Units = "nats") -> Analysis:
    """Pair results into settings, and give their criteria, intervals and correlations."""
    if units not in ("nats", "bits"):
        raise InputError(f"units={units!r}: use nats or bits")
    return Analysis(results, units)
