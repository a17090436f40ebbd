"""All the scores of some findings as one long table, with a row for each number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from probing.core.measures import MEASURES, LossUnit
from probing.core.spec import Data
from probing.findings.maps import SiteMap
from probing.findings.measured import Measured
from probing.findings.models import UNNAMED
from probing.findings.names import (
    Names,
    corpus_name,
    is_callers,
    recipe_name,
    short_name,
    target_name,
)
from probing.findings.scans import Scanned
from probing.findings.standings import Standing, layer_of
from probing.findings.tables import Row, frame
from probing.findings.transfer_study import TransferSource

COLUMNS = (
    *("data", "trained_on", "tested_on", "label", "model", "layer", "best", "of", "probe"),
    *("controls", "measure", "value", "low", "high", "unit", "verdict"),
)


def scores_table(
    standings: Sequence[Standing], sources: Sequence[TransferSource], maps: Sequence[SiteMap],
    names: Names, units: LossUnit,
) -> pd.DataFrame:  # fmt: skip
    """Return a row for each data set, model, layer and measure.

    The column `of` says whose score it is: a "layer" with its best probe, the "whole choice" of a
    scan or a map, a baseline by its name, or a confound alone and with the vectors. On other data
    than a probe was trained on, the verdict is that on its transfer.
    """
    verdicts: dict[Standing, str] = {row: row.verdict for row in standings}
    for source in sources:
        verdicts.update(source.verdicts)
    rows = [row for each in standings for row in _of_standing(each, verdicts[each], names, units)]
    rows += [row for each in maps for row in _of_map(each, names, units)]
    return frame(rows, COLUMNS)[[*COLUMNS]]


@dataclass(frozen=True)
class _Rows:
    """Writes the rows of one model on one data set."""

    data: Data
    model: str
    names: Names
    units: LossUnit

    def of(self, scored: Measured, whose: str, **own: object) -> Iterator[Row]:
        data, names = self.data, self.names
        trained = names.file.get(data, "inputs") if is_callers(data) else corpus_name(data.lang)
        shared = {"data": names.title[data], "trained_on": trained, "label": target_name(data)}
        shared |= {"tested_on": corpus_name(data.tested_on) or trained, "model": self.model}
        for name, found in scored.estimates(self.units).items():
            measure = MEASURES[name]
            yield shared | {
                **{"layer": None, "best": False, "of": whose, "probe": None, "verdict": None},
                "controls": names.draw(scored.setting.draw) if measure.control else None,
                **{"measure": name, "value": found.value, "low": found.low, "high": found.high},
                "unit": measure.shown_in(self.units) if measure.unit in ("nats", "bits") else None,
                **own,
            }

    def of_choice(self, scanned: Scanned, layer: object, verdict: str) -> Iterator[Row]:
        """Yield the scores of a whole choice, with its transfer, baselines and confounds."""
        chosen = {"layer": layer, "best": True, "probe": recipe_name(scanned.chosen)}
        yield from self.of(scanned.measured, "whole choice", **chosen, verdict=verdict)
        for name, each in scanned.transfer.items():
            there = chosen | {"tested_on": name, "verdict": each.verdict}
            yield from self.of(each.there, "whole choice", **there)
        for name, baseline in scanned.baselines.items():
            yield from self.of(baseline, name)
        for name, beyond in scanned.beyond.items():
            yield from self.of(beyond.alone, f"{name} alone")
            together = chosen | {"verdict": beyond.verdict}
            yield from self.of(beyond.together, f"{name} and the vectors", **together)


def _of_standing(row: Standing, verdict: str, names: Names, units: LossUnit) -> Iterator[Row]:
    rows = _Rows(row.data, names.model[row.model], names, units)
    for member in row.curve:
        is_best = member is row.peak
        member = row.best if is_best and not row.scanned else member
        about = {"layer": layer_of(member), "best": is_best, "probe": recipe_name(member.fit)}
        yield from rows.of(
            member, "layer", **about, verdict=verdict if member is row.best else None
        )
        for other in (each for each in row.controlled if is_best and each is not member):
            yield from (each for each in rows.of(other, "layer", **about) if each["controls"])
    if row.scanned:
        yield from rows.of_choice(row.scanned, layer_of(row.best), verdict)


def _of_map(found: SiteMap, names: Names, units: LossUnit) -> Iterator[Row]:
    rows = _Rows(found.result.fit.data, short_name(found.located.model) or UNNAMED, names, units)
    layer = found.layer(found.best)
    return rows.of_choice(found.scanned, layer if isinstance(layer, int) else None, found.verdict)
