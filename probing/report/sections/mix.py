"""The weights that a mix of layers has learnt."""

from probing.findings.findings import Findings
from probing.report.chart import Chart, Look, Panel, Series
from probing.report.document import Section
from probing.report.notes import model_labelled
from probing.report.overview import row_name

INTRO = (
    "The weights start equal, and training moves them towards the layers that help. They say what "
    "this probe drew on, not what a layer holds; a sweep over layers says that."
)


def mix(findings: Findings) -> Section:
    rows = [row for row in findings.standings if row.layer_weights]
    series = [
        Series.exact(row_name(row, findings), Look.of(at), [*own], own.values())
        for at, row in enumerate(rows)
        for own in [row.layer_weights]
    ]
    ticks = {float(layer): str(layer) for row in rows for layer in row.layer_weights}
    panels = [Panel("", "layer", "weight", ticks, series)] * bool(rows)
    remark = model_labelled(findings.names, [row.data for row in rows])
    caption = "Each layer's weight in the mix, as the mean over seeds."
    chart = Chart("layer_weights", "The mix of layers", caption, panels, remark)
    return Section("Mix", "Which layers does the mix draw on?", INTRO, [chart])
