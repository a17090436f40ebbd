"""The figure of the first screen, and the curves by layer that it is mostly made of."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from math import nan

from probing.analysis.measured import Measured
from probing.analysis.notes import model_labelled
from probing.analysis.overview import baselines, easiest_control, row_name
from probing.analysis.report.chart import Chart
from probing.analysis.report.exhibits import Curve, Scores, curve_looks, curves_panel, dots_panel
from probing.analysis.standings import Standing, by_data, has_layers, layer_of
from probing.analysis.study import Analysis

MOST_PANELS = 2  # on the first screen
BY_LAYER = "Test scores by layer, each with the probe that has its lowest dev loss."


def main_chart(analysis: Analysis) -> Chart | None:
    if not analysis.standings:
        return None
    rivals, units = list(by_data(analysis.standings).values()), analysis.units
    if leads_by_layer(analysis):
        return layer_chart(analysis, rivals[0])
    if len(rivals) > MOST_PANELS or not all(map(has_layers, rivals)):
        return _dots(analysis)
    looks, panels = curve_looks([curve_of(analysis, row) for row in analysis.standings]), []
    for own in rivals:
        curves, title = [curve_of(analysis, row) for row in own], analysis.names.title[own[0].data]
        panels.append(curves_panel(curves, own[0].score, own[0].baselines, units, title, looks))
    return Chart("layers", "Scores by layer", BY_LAYER, panels, model_labelled(analysis.names))


def leads_by_layer(analysis: Analysis) -> bool:
    """Whether the first screen has the one data set's curves in full."""
    rows = analysis.standings
    return len(by_data(rows)) == 1 and has_layers(rows) and not analysis.profiles


def layer_chart(analysis: Analysis, rivals: Sequence[Standing]) -> Chart:
    """Of the models on one data set."""
    names, first = analysis.names, rivals[0]
    curves = [curve_of(analysis, row) for row in rivals]
    prior = "majority class" if first.score == "acc" else "prior"
    panels = [
        curves_panel(curves, first.score, first.baselines, analysis.units),
        curves_panel(curves, "information", {prior: 0}, analysis.units),
    ]
    title = names.title[first.data]
    name, remark = f"layers {names.data[first.data]}", model_labelled(names, [first.data])
    return Chart(name, title, f"{BY_LAYER} Data: {title}.", panels, remark)


def curve_of(analysis: Analysis, row: Standing, members: Sequence[Measured] = ()) -> Curve:
    """By default of its own `curve`, with the best layer marked."""
    names, units = analysis.names, analysis.units
    scores: dict[Hashable, Scores] = {
        layer_of(member): {name: member.shown(name, units) for name in member.measures}
        for member in members or row.curve
    }
    twin = names.model.get(replace(row.model, untrained_seed=None), "") if row.untrained else ""
    curve = Curve(names.model[row.model], scores, twin=twin)
    if members or len(row.curve) == 1:
        return curve
    return replace(curve, best=layer_of(row.peak), ties=list(map(layer_of, row.ties)))


def _dots(analysis: Analysis) -> Chart:
    rows, units = analysis.standings, analysis.units
    panels, unit = [], easiest_control(rows)
    for name in dict.fromkeys([*(row.score for row in rows), "information"]):
        own = [row for row in rows if name in row.best.test]
        scores = {row_name(row, analysis): {name: row.best.shown(name, units)} for row in own}
        rivals = [baselines(row, unit) for row in own] if name != "information" else [{}]
        marks = {kind: [each.get(kind, nan) for each in rivals] for own in rivals for kind in own}
        panels.append(dots_panel(scores, name, marks, units))
    caption = "Test scores of the best probes."
    return Chart("overview", "The best probes", caption, panels, model_labelled(analysis.names))
