"""Which sites of a map hold the labels, with p-values that allow for the whole map."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from probing.core.examples import Floats
from probing.core.maps import Curve, Located, Mapped, Place
from probing.core.records import Result
from probing.findings.intervals import SIGNIFICANT, Estimate, Tally, contrast, estimate
from probing.findings.scans import Scanned
from probing.findings.standings import Verdict, main_score
from probing.findings.tables import estimate_columns, frame
from probing.grouping import group_by

# The curves of a map's concentration.
BEST, RANDOM, WHOLE, ROTATED = "the best", "random ones", "the whole layer", "a rotated basis"


def corrected(maps: Sequence[Mapped]) -> list[Floats]:
    """Return each site's p-value against the largest evidence in the whole map (max-T)."""
    null = np.sort(np.max([each.null for each in maps], 0))
    # A tie, up to rounding, counts against the labels.
    below = (null.searchsorted(np.array(each.evidence) - 1e-3) for each in maps)
    return [(1 + len(null) - each) / (1 + len(null)) for each in below]


@dataclass(frozen=True, eq=False)
class SiteMap:
    """The scores of all sites, and those of the procedure that chooses one in each round."""

    result: Result
    maps: Sequence[Mapped]  # one for each of its tables

    @property
    def located(self) -> Located:
        assert self.result.located
        return self.result.located

    @cached_property
    def scanned(self) -> Scanned:
        assert self.result.procedure
        return Scanned(self.result, self.result.procedure, replace(self.result.fit, task="probing"))

    @property
    def score(self) -> str:
        return main_score(self.scanned.measured.test)

    @property
    def p_value(self) -> float:
        return self.scanned.measured.p_value or 1.0

    @property
    def decodable(self) -> bool:
        return self.p_value <= SIGNIFICANT

    @property
    def verdict(self) -> Verdict:
        """The labels are never called absent, since they may be spread over many sites."""
        return "decodable" if self.decodable else "inconclusive"

    @property
    def explained_by(self) -> list[str]:
        """The baselines that hold information, and that the best site does not clearly beat."""
        baselines = {} if self.located.beyond else self.scanned.baselines
        informed = (name for name, own in baselines.items() if own.shows_information)
        return [name for name in informed if not self.scanned.beats(baselines[name])]

    @property
    def best(self) -> Place:
        return self.located.chosen[-1]

    def layer(self, place: Place) -> int | str | None:
        return self.located.tables[place[0]].layer

    def column(self, place: Place) -> int | str:
        """Return a site's number in its layer, or its position or step."""
        column = self.located.tables[place[0]].column
        return place[1] if column is None else column

    @cached_property
    def sites(self) -> pd.DataFrame:
        """A row for each site, strongest first, under the index of its place."""
        located, sizes = self.located, [len(each.explained) for each in self.maps]
        numbers = np.concatenate([np.arange(size) for size in sizes])
        index = pd.MultiIndex.from_arrays([np.repeat(range(len(sizes)), sizes), numbers])

        def each_site(values: list[Any]) -> np.ndarray:
            return np.repeat(pd.Series(values).to_numpy(), sizes)

        named = [table.column for table in located.tables]
        columns = {
            "layer": each_site([table.layer for table in located.tables]),
            located.by: numbers if named[0] is None else each_site(named),
        }
        for name in ("explained", "accuracy", "auroc"):
            if getattr(self.maps[0], name):
                columns[name] = np.concatenate([getattr(each, name) for each in self.maps])
        # With few groups, the whole procedure must also hold on those that it did not see.
        columns["p_value"] = np.concatenate(corrected(self.maps)).clip(min=self.p_value)
        table = pd.DataFrame(columns, index)
        table["significant"] = table.p_value <= SIGNIFICANT
        chosen = Counter(located.chosen[:-1])
        table["chosen"] = pd.Series(chosen).reindex(index, fill_value=0) / chosen.total()
        table["as_good_as_best"] = index.isin([self.best, *located.ties]) & table.significant
        if located.by == "neuron" and located.model:  # which module's units they are
            table["site"] = self.result.fit.representation.site
        return table.sort_values(["significant", "explained"], ascending=False, kind="stable")

    @cached_property
    def curves(self) -> dict[str, dict[int, Estimate]]:
        """The share explained by so many sites together, for each way to choose them."""
        return {
            curve.name: dict(zip(curve.sizes, map(estimate, self._tallies(curve)), strict=True))
            for curve in self.located.curves
        }

    @property
    def concentration(self) -> pd.DataFrame:
        rows = (
            {"sites": name, "count": count} | estimate_columns("explained", share)
            for name, curve in self.curves.items()
            for count, share in curve.items()
        )
        return frame(rows, ("sites", "count", "explained", "explained_low", "explained_high"))

    @property
    def lead_over_rotated(self) -> Estimate | None:
        """How much more the best neuron explains than the best axis of a random basis."""
        curves = {curve.name: curve for curve in self.located.curves}
        if ROTATED not in curves:
            return None
        return contrast(*(self._tallies(curves[name])[:1] for name in (BEST, ROTATED)))

    @property
    def crossings(self) -> dict[str, pd.DataFrame]:
        """The score of training at the row's site and testing at the column's, by what varies."""
        found = {}
        for each in self.located.crossings:
            names = [*map(self.layer if each.varied == "layer" else self.column, each.places)]
            found[each.varied] = pd.DataFrame(
                each.scores, pd.Index(names, name="trained at"), names
            )
        return found

    @property
    def top_texts(self) -> pd.DataFrame:
        rows = (
            {"layer": self.layer(each.place), "neuron": self.column(each.place)}
            | {"activation": value, "label": label, "text": text}
            for each in self.located.excited
            for text, label, value in zip(each.texts, each.labels, each.values, strict=True)
        )
        return frame(rows, ("layer", "neuron", "activation", "label", "text"))

    @property
    def twins(self) -> list[list[str]]:
        """The sets of checkpoints that give the very same vectors at every layer."""
        if self.located.by != "step":
            return []
        steps = group_by(zip(self.located.tables, self.maps, strict=True), lambda p: p[0].column)
        alike = group_by(steps, lambda step: tuple(mapped.content for _, mapped in steps[step]))
        return [[*map(str, own)] for own in alike.values() if own[1:]]

    def _tallies(self, curve: Curve) -> list[Tally]:
        priors = np.array(self.located.prior_sums)
        return [Tally.of_sums((0,), (priors - sums)[None], priors) for sums in curve.loss_sums]


def maps_of(results: Mapping[str, Result]) -> list[SiteMap]:
    """Return the maps among these results whose tables are all there."""
    found = []
    for result in results.values():
        tables = result.located.tables if result.located else ()
        maps = [own for each in tables if each.key in results and (own := results[each.key].mapped)]
        if tables and len(maps) == len(tables):
            found.append(SiteMap(result, maps))
    return found
