"""All the scores of some findings as one long table, with a row for each number."""

from collections.abc import Iterator, Sequence

import pandas as pd

from probing.core.measures import MEASURES, LossUnit
from probing.findings.measured import Measured
from probing.findings.names import Names, corpus_name, is_callers, recipe_name, target_name
from probing.findings.standings import Standing, layer_of
from probing.findings.tables import Row, frame
from probing.findings.transfer_study import TransferSource

COLUMNS = (
    *("data", "trained_on", "tested_on", "label", "model", "layer", "best", "of", "probe"),
    *("controls", "measure", "value", "low", "high", "unit", "verdict"),
)


def scores_table(
    standings: Sequence[Standing], sources: Sequence[TransferSource], names: Names, units: LossUnit
) -> pd.DataFrame:
    """Return a row for each data set, model, layer and measure.

    The column `of` says whose score it is: a "layer" with its best probe, a scan's "whole choice",
    a baseline by its name, or a confound alone and with the vectors. On other data than a probe
    was trained on, the verdict is that on its transfer.
    """
    verdicts: dict[Standing, str] = {row: row.verdict for row in standings}
    for source in sources:
        verdicts.update(source.verdicts)
    rows = (row for each in standings for row in _rows(each, verdicts[each], names, units))
    return frame(rows, COLUMNS)[[*COLUMNS]]


def _rows(row: Standing, verdict: str, names: Names, units: LossUnit) -> Iterator[Row]:
    data = row.data
    trained = "inputs" if is_callers(data) else corpus_name(data.lang)
    shared = {"data": names.title[data], "trained_on": trained, "label": target_name(data)}
    shared |= {"tested_on": corpus_name(data.tested_on) or trained, "model": names.model[row.model]}

    def of(scored: Measured, whose: str, **own: object) -> Iterator[Row]:
        for name, found in scored.estimates(units).items():
            measure = MEASURES[name]
            yield shared | {
                **{"layer": None, "best": False, "of": whose, "probe": None, "verdict": None},
                "controls": names.draw(scored.setting.draw) if measure.control else None,
                **{"measure": name, "value": found.value, "low": found.low, "high": found.high},
                "unit": measure.shown_in(units) if measure.unit in ("nats", "bits") else None,
                **own,
            }

    for member in row.curve:
        is_best = member is row.peak
        member = row.best if is_best and not row.scanned else member
        about = {"layer": layer_of(member), "best": is_best, "probe": recipe_name(member.fit)}
        yield from of(member, "layer", **about, verdict=verdict if member is row.best else None)
        for other in (each for each in row.controlled if is_best and each is not member):
            yield from (each for each in of(other, "layer", **about) if each["controls"])
    if not (scanned := row.scanned):
        return
    chosen = {"layer": layer_of(row.best), "best": True, "probe": recipe_name(row.best.fit)}
    yield from of(row.best, "whole choice", **chosen, verdict=verdict)
    for name, each in scanned.transfer.items():
        yield from of(each.there, "whole choice", **chosen, tested_on=name, verdict=each.verdict)
    for name, baseline in scanned.baselines.items():
        yield from of(baseline, name)
    for name, beyond in scanned.beyond.items():
        yield from of(beyond.alone, f"{name} alone")
        yield from of(beyond.together, f"{name} and the vectors", **chosen, verdict=beyond.verdict)
