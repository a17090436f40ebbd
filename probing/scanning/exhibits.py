"""A scan's figures and readable tables."""

from collections.abc import Iterable, Mapping
from math import ceil, isnan, nan

from probing.core.measures import MEASURES
from probing.findings.intervals import Estimate
from probing.findings.text import BLANK, capital, heading, number, with_ties
from probing.grouping import group_by
from probing.report.chart import DASHES, GREY, Chart, Look, Matrix, Panel, Series, Tile
from probing.report.document import Block, Fold
from probing.report.exhibits import Curve, curves_panel, dots_panel, layer_by_model
from probing.report.sheet import Cell, Sheet, Value
from probing.scanning import wording
from probing.scanning.findings import Findings, LayerScores
from probing.scanning.transfer import RANKING

MOST_POINTS, MOST_COLUMNS = 500, 4  # of the figure of predictions


def main_chart(found: Findings) -> Chart:
    measures, title = (found.score, "information"), found.best.model or "Your vectors"
    if len(found.layers) == 1:
        rivals = {name: rival.test for name, rival in found.unerased.items()} | {**found.baselines}
        rows = {"probe": found.test.estimates} | {b: j.estimates for b, j in rivals.items()}
        panels = [dots_panel(rows, name, {}, "nats", "held-out score") for name in measures]
        return Chart("layers", title, "Held-out scores of the probe and its baselines.", panels)
    curves = _curves(found)
    on_a_curve = {"untrained", *["layer 0"] * any(layer.key == 0 for layer in found.layers)}
    level = {name: own for name, own in found.baselines.items() if name not in on_a_curve}
    panels = [
        curves_panel(curves, name, {b: j.estimates[name].value for b, j in level.items()}, "nats")
        for name in measures
    ]
    return Chart("layers", "Scores by layer", "Held-out scores by layer.", panels)


def _curves(found: Findings) -> list[Curve]:
    curves = []
    for model, own in group_by(found.layers, lambda layer: layer.model).items():
        label, scores = model or "probe", {layer.key: layer.judged.estimates for layer in own}
        if erased := found.best.fit.representation.erased:
            label = f"{label}, {erased} erased" if model else f"{erased} erased"
        best = found.best.key if found.best in own else ()
        curves.append(Curve(label, scores, best, [layer.key for layer in found.ties(own)]))
        if random := {x.key: x.judged.estimates for x in found.untrained if x.model == model}:
            curves.append(Curve(f"{label} (untrained)", random, twin=label))
        for name, rival in found.unerased.items():
            theirs = {x.key: x.judged.estimates for x in rival.layers if x.model == model}
            curves.append(Curve(f"{model}, {name}" if model else name, theirs))
    return curves


def overview(found: Findings) -> Sheet:
    """A row for each model, the best first."""
    rows, ranked = [], _ranked(found)
    for model, (top, *rest) in group_by(ranked, lambda layer: layer.model).items():
        ties = [layer.key for layer in found.ties(x for x in found.layers if x in rest)]
        cells: dict[str, Cell] = {"model": model or "your vectors"}
        cells["best layer"] = with_ties(top.key, ties)
        judged = found.test if top is found.best else top.judged
        rows.append(cells | _cells(judged.estimates, (found.score, "auroc", "information")))
    name = max(found.baselines, key=lambda b: found.baselines[b].estimates["information"].value)
    score = found.baselines[name].estimates[found.score].value
    rows[0] |= {"strongest baseline": name, f"its {MEASURES[found.score].title}": Value(score)}
    caption = "Held-out scores [95% interval]. The strongest baseline has the most information."
    caption += " The layers after “or” are not clearly worse." * bool(found.ties(ranked))
    caption += " Below the first row, a layer flatters for having been picked." * (len(rows) > 1)
    return Sheet.of(rows, 1, caption, "overview").trimmed()


def _ranked(found: Findings) -> list[LayerScores]:
    return sorted(
        found.layers, key=lambda x: (x is not found.best, -x.judged.estimates["information"].value)
    )


def baselines(found: Findings) -> Sheet:
    measures = found.score, "balanced_acc", "auroc", "mae", "information"
    rows = [
        {"baseline": name}
        | _cells(judged.estimates, measures)
        | {"the probe's lead (nats)": Value.of(found.lead(judged))}
        for name, judged in found.baselines.items()
    ]
    caption = (
        "The baselines on the same rows, and the probe's paired lead in information [95% interval]."
    )
    return Sheet.of(rows, 1, caption, "baselines")


def erasure(found: Findings) -> Sheet:
    measures = found.score, "auroc", "information"
    rows = [
        {"vectors": name}
        | _cells(rival.test.estimates, measures)
        | {"erased, less these (nats)": Value.of(found.lead(rival.test))}
        for name, rival in found.unerased.items()
    ]
    erased = {"vectors": f"{found.best.fit.representation.erased} erased"}
    rows = [erased | _cells(found.test.estimates, measures), *rows] * bool(rows)
    caption = "Each at its own best layer, with paired differences in information [95% interval]."
    return Sheet.of(rows, 1, caption, "erasure")


def layers(found: Findings) -> list[Block]:
    rows = [
        {"layer": wording.place(layer, found).removeprefix("layer ")}
        | _cells(layer.judged.estimates, (found.score, "auroc", "mae", "information"))
        | {"verdict": "best" if layer is found.best else _verdict(found, layer)}
        for layer in _ranked(found)
    ]
    caption = "Layers from the most information to the least, with held-out scores [95% interval]."
    table = Sheet.of(rows, 1, caption, "layers_ranked")
    about, curves = capital(f"held-out {heading(found.score, 'nats')}"), _curves(found)
    grid = layer_by_model(curves, found.score, about, "layer_by_model")
    picked = (
        "The best layer flatters here, for having been picked. The answer above scores the whole "
        "choice, on rows that had no part in it."
    ) * (len(found.design.rounds) > 1)
    if len(curves) == 1:
        return [picked, table, Fold("In the order of the layers", [grid])]
    return [picked, grid, Fold("The layers, ranked", [table])]


def predictions_chart(found: Findings) -> Chart:
    """For labels that are numbers; else it has no panel."""
    scored, panels = found.test.runs[0].predictions, []
    rows = slice(None, None, ceil(len(scored.labels) / MOST_POINTS))
    names = (
        found.design.examples.classes[:MOST_COLUMNS] if found.test.objective.scales_labels else ()
    )
    for at, name in enumerate(names):
        labels, guesses = scored.labels[rows, at].tolist(), scored.outputs[rows, at].tolist()
        ends = [min(labels), max(labels)]
        series = [
            Series.exact("an example", Look.of(0)._replace(dashes=None), labels, guesses),
            Series.exact("no error", Look(GREY, dashes=DASHES[1]), ends, ends),
        ]
        panels.append(Panel(name * (len(names) > 1), "label", "prediction", {}, series))
    caption = "The best probe's held-out predictions against the labels."
    caption += f" One example in {rows.step} is shown." * (rows.step > 1)
    return Chart("predictions", "Predictions", caption, panels)


def _verdict(found: Findings, layer: LayerScores) -> str:
    return "clearly worse" if found.clearly_worse(layer) else "cannot be told from the best"


def transfer(found: Findings) -> list[Block]:
    if not found.transfer:
        return []
    sets = [("its own data", found.test, BLANK)]
    sets += [(name, each.judged, each.verdict) for name, each in found.transfer.items()]
    measures = (
        "acc",
        "balanced_acc",
        "micro_f1",
        "auroc",
        "recall_at_1pct_fpr",
        "r2",
        "correlation",
        "information",
    )
    rows = []
    for name, judged, verdict in sets:
        cells: dict[str, Cell] = {"tested on": name, "verdict": verdict}
        cells["rows"] = Value(len(judged.groups), digits=0)
        rows.append(cells | _cells(judged.estimates, measures))
    chance = {"balanced_acc": 1 / len(found.design.examples.classes), "r2": 0.0, **RANKING}
    shown = [name for name in chance if name in found.test.estimates]
    tiles = {
        (row, column): Tile(value, (value - chance[name]) / (1 - chance[name]), number(value, 2))
        for row, (_, judged, _) in enumerate(sets)
        for column, name in enumerate(shown)
        if not isnan(value := judged.estimates[name].value if name in judged.estimates else nan)
    }
    titles = [MEASURES[name].title for name in shown]
    matrix = Matrix(
        "Blue is above chance, orange below", "", "tested on", [s[0] for s in sets], titles, tiles
    )
    return [
        Chart("transfer", "Transfer", "The best probe on each data set.", [matrix] * bool(tiles)),
        Sheet.of(rows, 1, "The best probe on each data set [95% interval].", "transfer"),
    ]


def _cells(estimates: Mapping[str, Estimate], names: Iterable[str]) -> dict[str, Cell]:
    return {heading(name, "nats"): Value.of(estimates[name]) for name in names if name in estimates}
