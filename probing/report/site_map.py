"""A map as it is told: which sites hold the labels, how many suffice, and how sure that is."""

from collections.abc import Iterator
from dataclasses import replace
from math import nan

import pandas as pd

from probing.core.maps import ENOUGH, Crossing, Place
from probing.core.measures import MEASURES, LossUnit
from probing.findings.maps import BEST, RANDOM, ROTATED, WHOLE, SiteMap
from probing.findings.names import Names, short_name
from probing.findings.text import (
    BLANK,
    capital,
    count,
    heading,
    joined,
    layer_runs,
    number,
    with_interval,
)
from probing.report import scan_sentences
from probing.report.account import Account
from probing.report.chart import BEST as STAR
from probing.report.chart import GREY, Chart, Look, Matrix, Panel, Series, Tile
from probing.report.document import DECODABLE_ONLY, Block
from probing.report.sections.common import scores_in_words
from probing.report.sheet import Cell, Sheet, Value

_ROWS = 10  # of the strongest sites, in the table
_DOTS = 25  # of the strongest neurons in each layer, in the figure
_NUMBERED = 8  # columns; a matrix with more has no room for its numbers
_SMALL_MAP = 200  # tiles; more are hard to read beside the answer
_EXPLAINED = "share of the labels' variance explained"


def account(found: SiteMap, names: Names, units: LossUnit) -> Account:
    located = found.located
    model = short_name(located.model) or (
        "the checkpoints" if located.by == "step" else "these vectors"
    )
    model += names.on(found.result.fit.data)
    chart = _chart(found, model)
    is_large = any(isinstance(p, Matrix) and len(p.tiles) > _SMALL_MAP for p in chart.panels)
    details: list[Block] = [
        *([replace(chart, name="map at full size")] if is_large else []),
        _concentration_chart(found, model),
        *(_crossing_chart(found, each, model) for each in located.crossings),
        _texts_sheet(found),
        _baselines_sheet(found, units),
    ]
    return Account(
        model, [_verdict(found, model), *_findings(found, units)], _sheet(found),
        chart, details, _method(found, model),
        section=("Sites", "What else is known of the best sites?"), limit=DECODABLE_ONLY,
    )  # fmt: skip


def _noun(found: SiteMap) -> str:
    return found.located.by if found.located.by in ("head", "neuron") else "site"


def _name(found: SiteMap, place: Place) -> str:
    by, column, layer = found.located.by, found.column(place), found.layer(place)
    site = str(column) if isinstance(column, str) else f"{by} {column}"
    return site if layer is None else f"layer {layer}, {site}"


def _labels(found: SiteMap) -> str:
    beyond = found.located.beyond
    return "the labels" + (f" beyond {joined(beyond)}" if beyond else "")


def _verdict(found: SiteMap, model: str) -> str:
    sites, noun = found.sites, _noun(found)
    every = f"{count(len(sites), noun)} of {model}"
    if not found.decodable and (found.result.facts or {}).get("drifts"):
        return f"No verdict on the {every}: {scan_sentences.DRIFT}"
    if not found.decodable:
        return (
            f"None of the {every} is shown to hold {_labels(found)} (p = {found.p_value:.2g}, "
            "allowing for them all)."
        )
    held = sites[sites.significant]
    layers = list(dict.fromkeys(held.layer.tolist()))
    where = "" if layers == [None] else f", in {layer_runs(layers)}"
    unbeaten = found.explained_by
    but = f", but the best does not clearly beat {joined(unbeaten)}" if unbeaten else ""
    return (
        f"{len(held):,} of the {every} {'hold' if len(held) > 1 else 'holds'} {_labels(found)}"
        f"{where} (p ≤ 0.05, allowing for them all){but}."
    )


def _findings(found: SiteMap, units: LossUnit) -> Iterator[str]:
    for twins in found.twins:
        yield f"{joined(twins)} give identical vectors, so they seem to have the same weights."
    measured, noun = found.scanned.measured, _noun(found)
    scores = scores_in_words(measured, (found.score, "auroc"))
    information = f"information {with_interval(measured.shown('information', units))} {units}"
    rounds = found.located.chosen[:-1]
    where = "inside each fold" if rounds[1:] else "without the test rows"
    plain = " of the labels as they are" if found.located.beyond else ""
    procedure = (
        f"With the best {noun} chosen {where}, a probe{plain} has {scores} and {information}."
    )
    if not found.decodable:
        yield procedure
        if found.located.by in ("head", "neuron") and not measured.shows_information:
            yield f"The labels may still be spread over many {noun}s, which a scan would show."
        return
    folds = (
        f", and {rounds.count(found.best)} of {len(rounds)} folds chose it" if rounds[1:] else ""
    )
    best = "The best" if rounds[1:] else "Without the test rows, the best"
    yield f"{best} is {_name(found, found.best)}{folds}. {_ties(found)}".rstrip()
    if not found.sites.significant[found.best]:
        yield f"That {noun} is not itself among those that are shown to hold the labels."
    if not rounds[1:]:
        yield "The p-values read all rows, but a site must also point the right way on test."
    picked = f" The best {noun}'s own row may show more, since it was picked with those rows."
    yield procedure + (picked if rounds.count(found.best) < len(rounds) else "")
    yield from _how_many(found)
    baselines = found.scanned.baselines
    listed = ", ".join(f"{name} {number(own.test[found.score])}" for name, own in baselines.items())
    tied = [name for name, own in baselines.items() if not found.scanned.beats(own)]
    against = f"That {noun} alone is {scan_sentences.behind(found.scanned, tied)}." if tied else ""
    yield f"Baselines ({MEASURES[found.score].title}): {listed}. {against}".rstrip()


def _ties(found: SiteMap) -> str:
    sites, located = found.sites, found.located
    others = [place for place in sites.index[sites.as_good_as_best] if place != found.best]
    if not others:
        return (
            "Every other that holds them is clearly worse." if sites.significant.sum() > 1 else ""
        )
    if len(others) <= 3:
        return f"It cannot be told from {'; '.join(_name(found, each) for each in others)}."
    at_least = "at least " if located.compared < sites.significant.sum() else ""
    return f"It cannot be told from {at_least}{len(others):,} others."


def _how_many(found: SiteMap) -> Iterator[str]:
    if not (curves := found.curves):
        return
    noun, enough = _noun(found), found.located.suffice
    size = enough or max(curves[BEST])
    lead = f"{count(size, noun)} {'suffice' if size > 1 else 'suffices'}"
    if not enough:
        lead = f"No {count(max(curves[BEST]), noun)} or fewer suffice"
    best = f"the best {size} together explain" if size > 1 else "the best explains"
    whole = ""
    if WHOLE in curves:
        whole = (
            f" The best one's whole layer explains {next(iter(curves[WHOLE].values())).value:z.2f}."
        )
    yield (
        f"{lead}: {best} {with_interval(curves[BEST][size], 2)} of the labels' variance. The same "
        f"number, picked at random, explain {curves[RANDOM][size].value:z.2f}.{whole}"
    )
    if lead_over_rotated := found.lead_over_rotated:
        special = "are special" if lead_over_rotated.low > 0 else "are not shown to be special"
        yield (
            f"Single neurons {special}: the best explains {curves[BEST][1].value:z.2f}, and the "
            f"best axis of its layer in a random basis {curves[ROTATED][1].value:z.2f}."
        )


def _sheet(found: SiteMap) -> Sheet:
    by, folds = found.located.by, len(found.located.chosen) - 1

    def cells(row: dict[str, object]) -> dict[str, Cell]:
        scores = {
            "explained": "explained",
            "accuracy": "accuracy",
            "AUROC": "auroc",
            "p": "p_value",
        }
        return {
            "layer": BLANK if row["layer"] is None else str(row["layer"]),
            by: str(row[by]),
            **{shown: Value(float(str(row.get(name, nan)))) for shown, name in scores.items()},
            "folds": Value(float(str(row["chosen"])) * folds if folds > 1 else nan, digits=0),
        }

    caption = (
        f"The strongest {_noun(found)}s, with a ridge probe's held-out scores. These flatter, "
        f"since the table picks the highest. “Explained” is a share of the labels' variance."
    )
    caption += " “Folds” is how many chose it." if folds > 1 else ""
    rows = [cells(row) for row in found.sites[:_ROWS].to_dict("records")]  # type: ignore[arg-type]
    return Sheet.of(rows, 2, caption, "sites").trimmed()


def _chart(found: SiteMap, model: str) -> Chart:
    if found.located.by == "neuron":
        caption = f"The {_DOTS} strongest neurons of each layer, and how many hold the labels."
        return Chart("map", model, caption, _neuron_panels(found))
    sites, by = found.sites.sort_index(), found.located.by
    rows, columns = (list(dict.fromkeys(sites[name].tolist())) for name in ("layer", by))
    rows.reverse()  # the first layer lies at the bottom
    top = max(float(sites.explained.max()), 0.1)  # so that noise stays pale
    tiles = {}
    for place, layer, column, share, holds in zip(
        sites.index, sites.layer, sites[by], sites.explained, sites.significant, strict=True
    ):
        mark = "★" if holds and place == found.best else "•" if holds else ""
        text = (
            f"{share:z.2f}".replace("0.", ".") + mark
            if len(columns) <= _NUMBERED and holds
            else mark
        )
        tiles[rows.index(layer), columns.index(column)] = Tile(share, max(share, 0) / top, text)
    names = ["" if each is None else str(each) for each in rows], [*map(str, columns)]
    note = f"Full shade is {top:.2f} of the variance. • holds the labels, and ★ is the best."
    matrix = Matrix("", by, "layer" if rows != [None] else "", *names, tiles, note=note)
    return Chart("map", model, f"The held-out {_EXPLAINED} at each {_noun(found)}.", [matrix])


def _neuron_panels(found: SiteMap) -> list[Panel]:
    sites, tables = found.sites, found.located.tables
    ticks = {
        float(at): "" if each.layer is None else str(each.layer) for at, each in enumerate(tables)
    }
    shown = sites.sort_values("explained", ascending=False).groupby(level=0).head(_DOTS)

    def dots(label: str, look: Look, own: pd.DataFrame) -> Series:
        # A neuron's number sets it a little to one side, so that fewer dots hide each other.
        x = [table + 0.6 * (at * 0.618 % 1 - 0.5) for table, at in own.index]
        return Series.exact(label, look, x, own.explained)

    series = [
        dots(
            "not shown to hold them", Look(GREY, "o", None, hollow=True), shown[~shown.significant]
        ),
        dots("holds the labels", Look.of(0)._replace(dashes=None), shown[shown.significant]),
        dots("the best", STAR, sites.loc[[found.best] if found.decodable else []]),
    ]
    counts = sites.significant.groupby(level=0).sum()
    held = [Series.exact("holds the labels", Look.of(0), list(ticks), counts)]
    return [
        Panel("The strongest", "layer", "variance explained", ticks, [s for s in series if s.x]),
        *(
            [Panel("How many", "layer", "neurons", ticks, held)]
            if tables[1:] and found.decodable
            else []
        ),
    ]


def _concentration_chart(found: SiteMap, model: str) -> Chart:
    curves, noun = found.curves, _noun(found)
    looks = {
        BEST: Look.of(0),
        RANDOM: Look(GREY, "D", (4, 2)),
        ROTATED: Look.of(1),
        WHOLE: Look("#000000", "", (1, 1.5)),
    }
    sizes = list(curves.get(BEST, ()))
    series = [
        Series(
            name,
            looks[name],
            [] if name == WHOLE else [*map(float, map(sizes.index, own))],
            [*own.values()],
        )
        for name, own in curves.items()
    ]
    ticks = {float(at): str(size) for at, size in enumerate(sizes)}
    panels = (
        [Panel("", f"{noun}s together", "variance explained", ticks, series)] if sizes[1:] else []
    )
    caption = (
        f"How concentrated the labels are: the held-out {_EXPLAINED} by so many {noun}s, which "
        f"were chosen on training rows. The fewest that reach {ENOUGH:.0%} of the most suffice. "
        f"The whole layer is that of the best {noun}."
    )
    return Chart("concentration", model, caption, panels)


def _crossing_chart(found: SiteMap, crossing: Crossing, model: str) -> Chart:
    table, chance = found.crossings[crossing.varied], 0.5 if crossing.measure == "auroc" else 0.0
    tiles = {
        (row, column): Tile(
            score,
            (score - chance) / (1 - chance),
            f"{score:z.2f}".replace("0.", ".") if len(table) <= _NUMBERED else "",
        )
        for row, own in enumerate(crossing.scores)
        for column, score in enumerate(own)
    }
    names, varied = [*map(str, table.columns)], crossing.varied
    fixed = (
        f"layer {found.layer(found.best)}"
        if varied != "layer"
        else _name(found, found.best).split(", ", 1)[-1]
    )
    caption = (
        f"{capital(MEASURES[crossing.measure].title)} on held-out rows of a probe that is trained "
        f"at one {varied} and tested at another, at {fixed}. Blue is above chance, orange below."
    )
    matrix = Matrix("", f"{varied} tested", f"{varied} trained", names, names, tiles)
    return Chart(f"transfer by {varied}", model, caption, [matrix])


def _texts_sheet(found: SiteMap) -> Sheet:
    rows: list[list[Cell]] = [
        [_name(found, each.place), Value(value, digits=2), label, text]
        for each in found.located.excited
        for text, label, value in zip(each.texts, each.labels, each.values, strict=True)
    ]
    caption = "The texts that most excite each of the strongest neurons."
    return Sheet(["neuron", "activation", "label", "text"], rows, 1, caption, "top_texts")


def _baselines_sheet(found: SiteMap, units: LossUnit) -> Sheet:
    scanned = found.scanned
    scored = {f"the best {_noun(found)}": scanned.measured, **scanned.baselines}
    rows = [
        {"reads": name}
        | {
            heading(n, units): Value.of(own.shown(n, units))
            for n in (found.score, "auroc", "information")
        }
        for name, own in scored.items()
    ]
    caption = "The whole procedure beside its baselines, on the same rows [95% interval]."
    return Sheet.of(rows, 1, caption, "map_baselines").trimmed()


def _method(found: SiteMap, model: str) -> str:
    noun, located = _noun(found), found.located
    freed = f", after regressing {joined(located.beyond)} out of both" if located.beyond else ""
    return (
        f"We scored each of {count(len(found.sites), noun)} of {model} by a ridge probe from its "
        f"standardised values to the labels{freed}. Each p-value is from "
        f"{found.result.fit.shuffles:,} shuffles that"
        f" respect the groups, against the largest statistic of any {noun} (Westfall "
        f"and Young's max-T). The best {noun} was chosen on training rows alone, and then given a "
        f"{found.result.fit.probe.solver} probe. "
        + scan_sentences.design(found.scanned.measured).replace("layer and", f"{noun} and")
    )
