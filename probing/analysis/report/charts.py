"""Every figure of a report."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from probing.analysis.comparisons import equally_tuned
from probing.analysis.groups import Group, by_encoder
from probing.analysis.paper.charts import paper_charts
from probing.analysis.report.chart import BANDS, Chart, Panel, line_panel, make_chart
from probing.analysis.study import Analysis
from probing.grouping import group_by


def charts(analysis: Analysis) -> list[Chart]:
    found = list(paper_charts(analysis))
    for groups in by_encoder(analysis.distinct_groups):
        found += _layers(groups, analysis)
    # Names that differ only in what a file name cannot hold are numbered.
    return [
        replace(chart, name=f"{name}-{index + 1}" if index else name)
        for name, namesakes in group_by(found, lambda chart: chart.name).items()
        for index, chart in enumerate(namesakes)
    ]


def _layers(groups: Sequence[Group], analysis: Analysis) -> Iterator[Chart]:
    names = analysis.names
    rows: list[list[Panel]] = []

    def layer(group: Group) -> int:
        return group.first.fit.representation.layer or 0

    scored = sorted((group for group in groups if group.having("loss")), key=layer)
    draws = group_by(scored, lambda g: names.controls(g.first.draw))
    draws = {controls: found for controls, found in draws.items() if len(found) > 1}
    for controls, found in sorted(draws.items(), key=lambda item: -len(item[1])):
        line = dict(zip(map(float, map(layer, found)), equally_tuned(found), strict=True))
        ticks = {place: f"{place:g}" for place in line}
        layout: list[tuple[str, ...]] = [("information", "acc", "r2")] * (not rows) + [
            ("t_acc", "f_ent")
        ]
        layout = [
            tuple(n for n in row if all(n in m.test for m in line.values())) for row in layout
        ]
        rows += [
            [
                line_panel(n, controls, "encoder layer", ticks, {None: line}, analysis.units)
                for n in pair
            ]
            for pair in layout
            if pair
        ]
    if rows:
        source = re.sub(r" layer \d+", "", names.source(scored[0].first))
        caption = (
            "Each layer uses the probe with its lowest dev loss, among those tried on every "
            f"layer, if any were. {BANDS}"
        )
        yield make_chart("layers", "Scores by encoder layer", caption, rows, scored, source)
