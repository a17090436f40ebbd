"""The figure of the first screen, and the curves by layer that it is mostly made of."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from math import nan

from probing.findings.findings import Findings
from probing.findings.measured import Measured
from probing.findings.names import NO_TITLE, Names, is_callers
from probing.findings.scans import CALIBRATED_ANSWER, EMBEDDINGS, UNTRAINED
from probing.findings.standings import Standing, answering, by_data, has_layers, layer_of
from probing.report.chart import Chart
from probing.report.exhibits import Curve, Scores, curve_looks, curves_panel, dots_panel
from probing.report.notes import model_labelled
from probing.report.overview import baselines, easiest_control, row_name
from probing.report.sections.accounts import accounts

MOST_PANELS = 2  # on the first screen


def main_chart(findings: Findings) -> Chart | None:
    if told := accounts(findings):
        return told[0].chart
    if not findings.standings:
        return None
    rivals, units = list(by_data(findings.standings).values()), findings.units
    if leads_by_layer(findings):
        return layer_chart(findings, rivals[0])
    if len(rivals) > 1 and all(map(is_callers, findings.names.data)) and has_layers(rivals[0]):
        return _labels_chart(findings)
    if len(rivals) > MOST_PANELS or not all(map(has_layers, rivals)):
        return _dots(findings)
    looks, panels = curve_looks([curve_of(findings, row) for row in findings.standings]), []
    for own in rivals:
        curves, title = [curve_of(findings, row) for row in own], findings.names.title[own[0].data]
        panels.append(curves_panel(curves, own[0].score, own[0].baselines, units, title, looks))
    caption, remark = _by_layer(findings.names), model_labelled(findings.names)
    return Chart("layers", "Scores by layer", caption, panels, remark)


def _labels_chart(findings: Findings) -> Chart:
    """Draw the several labels of one call together, with a curve for each."""
    rows = [answering(own) for own in by_data(findings.standings).values()]
    curves = {row: replace(curve_of(findings, row), label=row_name(row, findings)) for row in rows}
    looks, panels = curve_looks(list(curves.values())), []
    for name in dict.fromkeys([*(row.score for row in rows), "information"]):
        own = [curve for row, curve in curves.items() if name in row.best.test]
        said = {
            f"{label} ({curves[row].label})": value
            for row in rows
            for label, value in _calibrated_answer(row, name, findings).items()
        }
        panels.append(curves_panel(own, name, said, findings.units, looks=looks))
    return Chart("layers", "Scores by layer", _by_layer(findings.names), panels)


def _calibrated_answer(row: Standing, name: str, findings: Findings) -> dict[str, float]:
    """Return a score of the model's own answer under its name, if the model was asked."""
    found = row.scanned.baselines.get(CALIBRATED_ANSWER) if row.scanned else None
    if not (found and name in found.test):
        return {}
    return {CALIBRATED_ANSWER: found.shown(name, findings.units).value}


def leads_by_layer(findings: Findings) -> bool:
    """Return whether the first screen shows the one data set's curves by layer in full."""
    rows = findings.standings
    return len(by_data(rows)) == 1 and has_layers(rows) and not accounts(findings)


def layer_chart(findings: Findings, rivals: Sequence[Standing]) -> Chart:
    """Draw the score and the information by layer, for the models on one data set."""
    names, first = findings.names, answering(rivals)
    curves = [curve_of(findings, row) for row in rivals]
    prior = "majority class" if "majority class" in first.rivals else "prior"
    # The prior comes first, as it does in the other panel, and so has the same line in both.
    ordered = sorted(first.rivals.items(), key=lambda pair: pair[0] != prior)
    levels = {first.rival_title(name): value for name, value in ordered if name != UNTRAINED}
    if levels.get(EMBEDDINGS) == first.curve[0].test[first.score]:  # the curve shows it
        del levels[EMBEDDINGS]
    in_nats = {prior: 0.0} | _calibrated_answer(first, "information", findings)
    panels = [
        curves_panel(curves, first.score, levels, findings.units),
        curves_panel(curves, "information", in_nats, findings.units),
    ]
    title = names.title[first.data]
    name, remark = f"layers {names.data[first.data]}", model_labelled(names, [first.data])
    if title == NO_TITLE:
        return Chart(name, "Scores by layer", _by_layer(names), panels, remark)
    return Chart(name, title, f"{_by_layer(names)} Data: {title}.", panels, remark)


def _by_layer(names: Names) -> str:
    return f"Test scores by layer, each with the probe that has its lowest {names.dev_loss}."


def curve_of(findings: Findings, row: Standing, members: Sequence[Measured] = ()) -> Curve:
    """Return a model's scores by layer: of `members`, or else its own with the best marked."""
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
        if len(own) == 1 and own[0].scanned:  # there is room for its baselines' intervals too
            scanned, title = own[0].scanned, own[0].rival_title
            scores |= {f"on {n}": e.there.estimates(units) for n, e in scanned.transfer.items()}
            scores |= {title(n): each.estimates(units) for n, each in scanned.baselines.items()}
        marked = name != "information" and len(scores) == len(own)
        rivals = [baselines(row, unit) for row in own] if marked else [{}]
        marks = {kind: [each.get(kind, nan) for each in rivals] for own in rivals for kind in own}
        panels.append(dots_panel(scores, name, marks, units))
    caption = "Test scores of the best probes."
    return Chart("overview", "The best probes", caption, panels, model_labelled(findings.names))
