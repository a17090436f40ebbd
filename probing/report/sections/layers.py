"""Where the labels are: at which layer, in which mix of layers, and in which model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from probing.core.measures import per_nat
from probing.findings.findings import Findings
from probing.findings.groups import Group, best, equally_tuned, recipe_of
from probing.findings.intervals import Estimate
from probing.findings.measured import Measured
from probing.findings.names import recipe_name
from probing.findings.standings import Standing, by_data, has_layers, layer_of
from probing.findings.text import BLANK, heading
from probing.grouping import group_by
from probing.report.chart import Chart, Look, Panel, Series
from probing.report.choices import why_not_worse
from probing.report.document import Block, Fold, Section, folds
from probing.report.exhibits import curve_looks, curves_panel, layer_by_model
from probing.report.notes import model_labelled
from probing.report.overview import row_name
from probing.report.sections.common import SourceRow, score_cells, sheet_of
from probing.report.sections.lead import curve_of, layer_chart, leads_by_layer
from probing.report.sheet import INFLATED, Cell, Sheet, Value

PAIRED = "Differences are paired."
PICKED = (
    " The best layer may flatter here, for having been picked. The answer above scores the whole "
    "choice, on rows that had no part in it, and the differences are from that."
)
FAIRLY = (
    " Their grids differ, so they compete with the probe settings that all were given, if there "
    "are any."
)
INTRO = (
    "The weights start equal, and training moves them towards the layers that help. They say what "
    "this probe drew on, not what a layer holds; a sweep over layers says that."
)


def layers(findings: Findings) -> Section:
    parts = {
        findings.names.title[data]: list(_of_data(findings, rivals))
        for data, rivals in by_data(findings.standings).items()
        if has_layers(rivals)
    }
    unequal = any(_differ(row.by_layer.values()) for row in findings.standings)
    intro = f"Layers are ranked by {findings.names.dev_loss}. {PAIRED}"
    intro += f" Their intervals hold together.{FAIRLY if unequal else ''}"
    if any(row.scanned and row.data.tests_folds for row in findings.standings):
        intro += PICKED
    return Section("Layers", "At which layer?", intro, folds(parts))


def models(findings: Findings) -> Section:
    rows: list[SourceRow] = [
        (row.best.fit, score_cells(findings, row.best, [row.score, "information"]) | gap)
        for top, *others in by_data(findings.standings).values()
        if others
        for row in (top, *others)
        for gap in [_gap(findings, None if row is top else row.minus(top))]
    ]
    caption = "Each model at its best layer, against the best model on its data [95% interval]."
    table = sheet_of(findings, "models_compared", caption, rows)
    rivals = by_data(findings.standings).values()
    unequal = any(_differ(row.best_layer for row in own) for own in rivals)
    intro = f"Models are ranked by {findings.names.dev_loss}. {PAIRED}{FAIRLY if unequal else ''}"
    return Section("Models", "In which model?", intro, [table])


def _differ(groups: Iterable[Group]) -> bool:
    return len({frozenset(map(recipe_of, group.members)) for group in groups}) > 1


def _of_data(findings: Findings, rivals: Sequence[Standing]) -> Iterator[Block]:
    names, data = findings.names, rivals[0].data
    layered = [row for row in rivals if layer_of(row.best) is not None]
    if not leads_by_layer(findings):
        yield layer_chart(findings, rivals)
    about = f"{names.title[data]}: test {heading(rivals[0].score, findings.units)}"
    curves = [curve_of(findings, row) for row in layered]
    grid = layer_by_model(curves, rivals[0].score, about, f"layer_by_model {names.data[data]}")
    grid = replace(grid, remark=model_labelled(names, [data]))
    ranked = {names.model[row.model]: _ranked(findings, row) for row in layered if row.behind}
    if len(layered) == 1:
        yield from ranked.values()
        yield Fold("In the order of the layers", [grid])
    else:
        yield grid
        yield from (Fold(f"The layers of {model}, ranked", [own]) for model, own in ranked.items())
    yield _criteria(findings, layered)


def _ranked(findings: Findings, row: Standing) -> Sheet:
    model = findings.names.model[row.model]
    rows: list[SourceRow] = [
        (
            member.fit,
            {"model": model, "layer": str(layer_of(member)), "probe": recipe_name(member.fit)}
            | score_cells(findings, member, [row.score, "information"])
            | _gap(findings, row.behind.get(member)),
        )
        for member in sorted(row.curve, key=lambda m: (m is not row.peak, m.dev_loss()))
    ]
    name = f"layers_ranked {findings.names.data[row.data]} {model}"
    caption = (
        f"Layers from the lowest {findings.names.dev_loss} to the highest, with test scores "
        "[95% interval]."
    )
    return sheet_of(findings, name, f"{caption} {why_not_worse(row)}".strip(), rows, labels=2)


def _gap(findings: Findings, gap: Estimate | None) -> dict[str, Cell]:
    """Return the cells that compare a row's information with the best, whose own `gap` is None."""
    column = f"difference ({findings.units})"
    if gap is None:
        return {column: BLANK, "verdict": "chosen as the best"}
    verdict = "clearly worse" if gap.high < 0 else "cannot be told from the best"
    verdict = "better on test" if gap.low > 0 else verdict
    return {column: Value.of(gap * per_nat(findings.units)), "verdict": verdict}


def _one_probe(groups: Sequence[Group]) -> list[Measured]:
    """Return each layer's setting with the best layer's recipe, so that controls compare."""
    tuned = equally_tuned(groups)
    recipe = recipe_of(best(tuned, "loss"))
    return [
        next((member for member in group.having("loss") if recipe_of(member) == recipe), own)
        for group, own in zip(groups, tuned, strict=True)
    ]


def _criteria(findings: Findings, rivals: Sequence[Standing]) -> Chart:
    names, data = findings.names, rivals[0].data
    lines = [
        (names.controls(draw), row, _one_probe(groups))
        for row in rivals
        for draw, groups in group_by(row.groups, lambda group: group.first.draw).items()
        if draw.unit and len(groups) > 1
    ]
    looks, panels = curve_looks([curve_of(findings, row) for row in rivals]), []
    for controls, own in group_by(lines, lambda line: line[0]).items():
        curves = [curve_of(findings, row, members) for _, row, members in own]
        members = [member for *_, line in own for member in line]
        for name in (name for name in ("t_acc", "f_ent") if name in members[0].test):
            title = controls + (INFLATED if any(m.inflated(name) for m in members) else "")
            panels.append(curves_panel(curves, name, {}, findings.units, title, looks))
    stem, remark = f"controls_by_layer {names.data[data]}", model_labelled(names, [data])
    caption = (
        "Each layer against its controls, on test, with the best layer's probe wherever that was "
        f"run. Data: {names.title[data]}."
    )
    return Chart(stem, names.title[data], caption, panels, remark)


def mix(findings: Findings) -> Section:
    rows = [row for row in findings.standings if row.layer_weights]
    series = [
        Series.exact(row_name(row, findings), Look.of(at), [*own], own.values())
        for at, row in enumerate(rows)
        for own in [row.layer_weights]
    ]
    ticks = {float(layer): str(layer) for row in rows for layer in row.layer_weights}
    panels = [Panel("", "layer", "weight", ticks, series)] if rows else []
    remark = model_labelled(findings.names, [row.data for row in rows])
    caption = "Each layer's weight in the mix, as the mean over seeds."
    chart = Chart("layer_weights", "The mix of layers", caption, panels, remark)
    return Section("Mix", "Which layers does the mix draw on?", INTRO, [chart])
