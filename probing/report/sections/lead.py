"""The figure of the first screen, and the curves by layer that it is mostly made of."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from math import nan

from probing.findings.findings import Findings
from probing.findings.measured import Measured
from probing.findings.standings import Standing, by_data, has_layers, layer_of
from probing.report.chart import Chart
from probing.report.exhibits import Curve, Scores, curve_looks, curves_panel, dots_panel
from probing.report.notes import model_labelled
from probing.report.overview import baselines, easiest_control, row_name

MOST_PANELS = 2  # on the first screen
BY_LAYER = "Test scores by layer, each with the probe that has its lowest dev loss."


def main_chart(findings: Findings) -> Chart | None:
    if not findings.standings:
        return None
    rivals, units = list(by_data(findings.standings).values()), findings.units
    if leads_by_layer(findings):
        return layer_chart(findings, rivals[0])
    if len(rivals) > MOST_PANELS or not all(map(has_layers, rivals)):
        return _dots(findings)
    looks, panels = curve_looks([curve_of(findings, row) for row in findings.standings]), []
    for own in rivals:
        curves, title = [curve_of(findings, row) for row in own], findings.names.title[own[0].data]
        panels.append(curves_panel(curves, own[0].score, own[0].baselines, units, title, looks))
    return Chart("layers", "Scores by layer", BY_LAYER, panels, model_labelled(findings.names))


def leads_by_layer(findings: Findings) -> bool:
    """Whether the first screen has the one data set's curves in full."""
    rows = findings.standings
    return len(by_data(rows)) == 1 and has_layers(rows) and not findings.profiles


def layer_chart(findings: Findings, rivals: Sequence[Standing]) -> Chart:
    """Of the models on one data set."""
    names, first = findings.names, rivals[0]
    curves = [curve_of(findings, row) for row in rivals]
    prior = "majority class" if first.score == "acc" else "prior"
    panels = [
        curves_panel(curves, first.score, first.baselines, findings.units),
        curves_panel(curves, "information", {prior: 0}, findings.units),
    ]
    title = names.title[first.data]
    name, remark = f"layers {names.data[first.data]}", model_labelled(names, [first.data])
    return Chart(name, title, f"{BY_LAYER} Data: {title}.", panels, remark)


def curve_of(findings: Findings, row: Standing, members: Sequence[Measured] = ()) -> Curve:
    """By default of its own `curve`, with the best layer marked."""
    names, units = findings.names, findings.units
    scores: dict[Hashable, Scores] = {
        layer_of(member): {name: member.shown(name, units) for name in member.measures}
        for member in members or row.curve
    }
    twin = names.model.get(replace(row.model, untrained_seed=None), "") if row.untrained else ""
    curve = Curve(names.model[row.model], scores, twin=twin)
    if members or len(row.curve) == 1:
        return curve
    return replace(curve, best=layer_of(row.peak), ties=list(map(layer_of, row.ties)))


def _dots(findings: Findings) -> Chart:
    rows, units = findings.standings, findings.units
    panels, unit = [], easiest_control(rows)
    for name in dict.fromkeys([*(row.score for row in rows), "information"]):
        own = [row for row in rows if name in row.best.test]
        scores = {row_name(row, findings): {name: row.best.shown(name, units)} for row in own}
        rivals = [baselines(row, unit) for row in own] if name != "information" else [{}]
        marks = {kind: [each.get(kind, nan) for each in rivals] for own in rivals for kind in own}
        panels.append(dots_panel(scores, name, marks, units))
    caption = "Test scores of the best probes."
    return Chart("overview", "The best probes", caption, panels, model_labelled(findings.names))
