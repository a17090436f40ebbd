"""Everything that follows from a set of results, computed when first asked for."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from probing.core.measures import LossUnit
from probing.core.records import Result
from probing.core.spec import Data, Fit, Representation
from probing.core.tasks import TASKS
from probing.errors import InputError
from probing.findings import intervention_tables, tables
from probing.findings.ablations import Effect, Profile, profiles_of
from probing.findings.choice import Recommendation, recommend
from probing.findings.doses import Doses
from probing.findings.erasures import Erased, erasures_of
from probing.findings.groups import Group, best, by_model, compared_pairs, groups_of, main_layer
from probing.findings.interchanges import Swaps, swaps_of
from probing.findings.maps import maps_of
from probing.findings.measured import Measured
from probing.findings.missing_fits import Gap, gaps
from probing.findings.mistakes import Mistakes
from probing.findings.monitors import Alarms, TokenScores
from probing.findings.names import Names
from probing.findings.scans import scans_of
from probing.findings.settings import Setting, order, pair, scored
from probing.findings.standings import Standing, answering, by_data, standings_of
from probing.findings.tidy import scores_table
from probing.findings.transfer_study import TransferSource, sources_of
from probing.findings.warnings import Caution, Requests, about_ablation, cautions, unfinished
from probing.grouping import group_by

Source = tuple[Data, Representation]


class Findings:
    """Losses are in `units` per word, intervals are 95%, and every choice is made on dev."""

    def __init__(
        self, results: Iterable[Result], units: LossUnit, models: Mapping[Fit, Any],
        requests: Requests | None = None, mistakes: Mistakes | None = None,
        predictions: Mapping[str, pd.DataFrame] | None = None, shown: Sequence[TokenScores] = (),
    ) -> None:  # fmt: skip
        # One order whatever the files' order, so that the same results give the same report.
        unique = {result.fit.key: result for result in results}
        self.all = sorted(unique.values(), key=lambda result: order(result.fit))
        self.interventions = [result for result in self.all if TASKS[result.fit.task].intervenes]
        probes = {r.fit.key: r for r in self.all if TASKS[r.fit.task].trains_probe}
        self.monitors = [Alarms(result, shown) for result in self.all if result.monitored]
        self.results = [r for r in probes.values() if not r.procedure]  # of single probes
        self.scans = scans_of({key: result for key, result in unique.items() if key in probes})
        self.maps = maps_of({result.fit.key: result for result in self.all})
        self.units, self._models = units, models
        self.unfinished = unfinished(requests or {}, self.all)
        self.mistakes, self.predictions = mistakes or {}, predictions or {}

    @cached_property
    def fits(self) -> pd.DataFrame:
        """A table with a row for each fit."""
        return tables.fits_table(self.results, self.names, self.units)

    @cached_property
    def criteria(self) -> pd.DataFrame:
        """A table with a row for each setting and draw of the controls; on test unless `dev_`."""
        return tables.criteria_table(list(self._by_id.values()), self.names, self.units)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """A table of `a` minus `b` on test, for every two representations on the same data."""
        pairs = compared_pairs(self.distinct_groups)
        rows = (
            row for a, b in pairs for row in tables.difference_rows(a, b, self.names, self.units)
        )
        return tables.frame(rows, tables.DIFFERENCE_COLUMNS)

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """A table of each recommended probe's test examples, counted by label and guess."""
        rows = (row for m in self.leaders.values() for row in tables.confusion_rows(m, self.names))
        return tables.frame(rows, ("id", "data", "representation", "label", "predicted", "count"))

    @cached_property
    def leaders(self) -> dict[Source, Measured]:
        """The recommended probe of each data and representation: that with the lowest dev loss."""
        members = (member for group in self.distinct_groups for member in group.having("loss"))
        return {source: best(own, "loss") for source, own in group_by(members, source_of).items()}

    @property
    def leader(self) -> Measured:
        """The best of the `leaders`. Where labels were erased, the question is about those."""
        erased = [m for e in self.erasures for m in map(self._leader_of, e.standing.curve)]
        return best(erased or list(self.leaders.values()), "loss")

    @property
    def headline(self) -> Measured:
        """The scores that the answer rests on: the `leader`'s, or the scan's that chose it."""
        return self.main.best if self.main.scanned else self.leader

    @property
    def main(self) -> Standing:
        """The standing of the model that has the `leader`, or that a scan of several has chosen."""
        data, vectors = source_of(self.leader)
        rows = by_data(self.standings)[data]
        return answering(sorted(rows, key=lambda row: vectors not in row.by_layer))

    def _leader_of(self, member: Measured) -> Measured:
        return self.leaders[source_of(member)]

    @cached_property
    def answers(self) -> dict[Group, Recommendation]:
        return {
            group: recommend(group, self.leaders[source_of(group.first)], self.units, self._models)
            for group in self.distinct_groups
            if group.having("loss")
        }

    @property
    def recommendations(self) -> tuple[Recommendation, ...]:
        return tuple(self.answers.values())

    @cached_property
    def standings(self) -> list[Standing]:
        """The standing of each model on each data set."""
        return standings_of(self.distinct_groups, self.names, list(self.scans.values()))

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A long table with a row for each data set, model, layer and measure."""
        return scores_table(self.standings, self.sources, self.maps, self.names, self.units)

    @cached_property
    def sources(self) -> list[TransferSource]:
        """The probes of a sweep that tested them on other data too."""
        return sources_of(self.standings)

    @cached_property
    def on_own_data(self) -> "Findings":
        """These findings without the scores on other data, if that leaves any."""
        own = [result for result in self.all if not result.fit.data.tested_on]
        if not own or len(own) == len(self.all):
            return self
        return Findings(own, self.units, self._models, None, self.mistakes, self.predictions)

    @cached_property
    def suite(self) -> list[Standing]:
        """The answer for each paradigm, if these are several of one suite."""
        rows = [answering(own) for own in by_data(self.standings).values()]
        return rows if rows[1:] and all(row.data.suite > 1 and row.scanned for row in rows) else []

    @cached_property
    def erasures(self) -> list[Erased]:
        return list(erasures_of(self.standings))

    @cached_property
    def erasure(self) -> pd.DataFrame:
        """Erased vectors (`a`) minus untouched and randomly erased ones (`b`), layer by layer."""
        pairs = ((a, b) for e in self.erasures for a, of in e.by_layer() for b in of.values())
        rows = (r for a, b in pairs for r in tables.difference_rows(a, b, self.names, self.units))
        return tables.frame(rows, tables.DIFFERENCE_COLUMNS)

    @cached_property
    def profiles(self) -> list[Profile]:
        return profiles_of((r for r in self.interventions if r.ablated), self.standings, self.names)

    @cached_property
    def ablation(self) -> pd.DataFrame:
        """A table with a row for each layer whose labels were erased inside its model."""
        return intervention_tables.ablation_table(self.profiles, self.names, self.units)

    @cached_property
    def interchanges(self) -> list[Swaps]:
        return swaps_of((result for result in self.interventions if result.swapped), self.names)

    @cached_property
    def interchange(self) -> pd.DataFrame:
        """A table with a row for each position, direction and layer that was swapped."""
        return intervention_tables.interchange_table(self.interchanges, self.names)

    @cached_property
    def responses(self) -> list[Doses]:
        return [Doses(result) for result in self.interventions if result.steered]

    @cached_property
    def doses(self) -> pd.DataFrame:
        """A table with a row for each strength at which a model was steered."""
        return intervention_tables.dose_table(self.responses, self.names)

    @cached_property
    def generations(self) -> pd.DataFrame:
        """A table of what steered models wrote."""
        return intervention_tables.generations_table(self.responses)

    @cached_property
    def has_own_lead(self) -> bool:
        """Whether these are maps, monitors or interventions, with no probes but ablations' own."""
        return bool(self.interventions or self.maps or self.monitors) and all(
            map(self._serves_ablation, self.attempts)
        )

    def _serves_ablation(self, setting: Setting) -> bool:
        return [*setting.runs] == ["probing"] and source_of(setting) in self._ablated

    @cached_property
    def _ablated(self) -> set[Source]:
        return {source_of(effect) for profile in self.profiles for effect in profile.effects}

    @cached_property
    def cautions(self) -> list[Caution]:
        results = [*self.results, *(each.result for each in self.maps)]
        found = cautions(results, self.standings, self.gaps, self.names, self.units)
        found += [Caution(line) for p in self.profiles for line in about_ablation(p, self.names)]
        found += [Caution(line) for each in self.monitors for line in each.warnings()]
        return [Caution(self.unfinished), *found] if self.unfinished else found

    @cached_property
    def warnings(self) -> list[str]:
        return [caution.line for caution in self.cautions]

    @property
    def has_grid(self) -> bool:
        """Whether some fits are a grid's, with settings to compare: no scan's or ablation's."""
        return not (self.has_own_lead or all(result.fit.validated for result in self.results))

    def measured(self, key: str) -> Measured | None:
        """Return the scores of the probing fit with this key, unless it diverged."""
        return self._by_key.get(key)

    def difference(self, id_a: str, id_b: str) -> pd.DataFrame:
        """Return one setting minus another on test: a row for each measure, with its interval."""
        for name in (id_a, id_b):
            if name not in self._by_id:
                raise InputError(f"no setting has the id {name!r}; see the id column of criteria")
        a, b = self._by_id[id_a], self._by_id[id_b]
        if a.fit.data != b.fit.data:
            raise InputError(
                f"{id_a} is on {self.names.data[a.fit.data]} and {id_b} is on "
                f"{self.names.data[b.fit.data]}; only settings on the same data can be compared"
            )
        rows = tables.difference_rows(a, b, self.names, self.units)
        return tables.frame(rows, tables.DIFFERENCE_COLUMNS)

    @cached_property
    def names(self) -> Names:
        return Names(self.all)

    @cached_property
    def groups(self) -> list[Group]:
        return groups_of(self._by_id.values())

    @cached_property
    def distinct_groups(self) -> list[Group]:
        """The mean over several draws of a control stands for them all."""
        return [group for group in self.groups if not group.pooled_elsewhere]

    @cached_property
    def main_groups(self) -> list[Group]:
        """What the page shows in full: one layer of each data and encoder, larger grids first."""
        layers = [main_layer(own) for own in by_model(self.distinct_groups, self.names).values()]
        place = {data: index for index, data in enumerate(self.names.summaries)}
        layers.sort(key=lambda of: (place[of[0].first.fit.data], -max(len(g.members) for g in of)))
        return [group for layer in layers for group in layer]

    @cached_property
    def gaps(self) -> list[Gap]:
        return [
            gap
            for gap in gaps(self.attempts)
            if not (TASKS[gap.task].is_control and self._serves_ablation(gap.setting))
        ]

    @cached_property
    def attempts(self) -> list[Setting]:
        return pair(self.results)

    @cached_property
    def _by_key(self) -> dict[str, Measured]:
        members = (m for group in self.groups for m in group.having("loss"))
        return {run.fit.key: m for m in members for run in m.setting.runs["probing"].values()}

    @cached_property
    def _by_id(self) -> dict[str, Measured]:
        return {setting.id: Measured(setting) for setting in scored(self.attempts)}


def source_of(member: Measured | Setting | Effect) -> Source:
    return member.fit.data, member.fit.representation


def analyse(
    results: Iterable[Result],
    *,
    units: LossUnit = "nats",
    models: Mapping[Fit, Any] | None = None,
    requests: Requests | None = None,
    mistakes: Mistakes | None = None,
    predictions: Mapping[str, pd.DataFrame] | None = None,
    shown: Sequence[TokenScores] = (),
) -> Findings:
    """Pair results into settings.

    Args:
        models: trained probes, by their fit with seed 0.
        requests: the keys that each sweep asked for; any without a result make it incomplete.
        mistakes: the examples that some fits got most wrong, by their keys.
        predictions: the table of each scan's held-out predictions, by its key.
        shown: texts for a monitor's page.
    """
    if units not in ("nats", "bits"):
        raise InputError(f"units={units!r}: use nats or bits")
    return Findings(results, units, models or {}, requests, mistakes, predictions, shown)
