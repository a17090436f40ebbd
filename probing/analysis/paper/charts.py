"""The paper's figures: scores against the step budget, the weight decay and the learning rate."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf, log10

from probing.analysis.groups import Group
from probing.analysis.paper.figures import is_fasttext, paper_number
from probing.analysis.paper.sweeps import Factor, sweep
from probing.analysis.report.chart import (
    BANDS,
    Chart,
    Panel,
    Series,
    axis_label,
    line_panel,
    make_chart,
)
from probing.analysis.study import Analysis, source_of
from probing.analysis.text import MARK
from probing.grouping import group_by
from probing.measures import MEASURES, LossUnit

TUNED = "Each point uses the learning rate with the best dev accuracy."
_AXES = {"budget": "step budget", "decay": "weight decay", "rate": "learning rate"}


def paper_charts(analysis: Analysis) -> Iterator[Chart]:
    classifiers = (group for group in analysis.main_groups if group.having("acc"))
    for groups in group_by(classifiers, lambda group: source_of(group.first)).values():
        for chart in _of_source(groups, analysis):
            yield replace(chart, number=paper_number(chart.kind, groups[0].first.fit))


def _of_source(groups: Sequence[Group], analysis: Analysis) -> Iterator[Chart]:
    names, units = analysis.names, analysis.units
    source = names.source(groups[0].first)
    controlled = [group for group in groups if group.first.unit]
    largest = max(groups, key=lambda group: len(group.members))

    def controls(group: Group) -> str:
        return names.controls(group.first.draw)

    def row(group: Group, factor: Factor, measures: Sequence[str]) -> list[Panel]:
        """Empty if the factor does not vary."""
        if not (found := sweep(group, factor)):
            return []
        values = found.values
        logarithmic = factor == "rate" and values[0] > 0
        places = {v: log10(v) if logarithmic else float(values.index(v)) for v in values}
        ticks = {place: _tick(value, factor) for value, place in places.items()}
        lines = {
            probe: {places[value]: line[value] for value in sorted(line)}
            for probe, line in found.lines.items()
        }
        axis = f"{_AXES[factor]} ({found.fixed})"
        return [line_panel(name, controls(group), axis, ticks, lines, units) for name in measures]

    for group in controlled or [largest]:
        layout = [("acc", "t_acc", "f_acc"), ("loss", "t_ent", "f_ent")]
        rows = [
            row(group, "budget", line) for line in (layout if controlled else [("acc", "loss")])
        ]
        if rows[0]:
            title = f"Scores against step budget, {controls(group)}"
            caption = f"{TUNED} {BANDS}"
            yield make_chart("budget", title, caption, rows, [group], source, controls(group))
    factors: tuple[Factor, ...] = ("decay", "rate")
    for factor in factors:
        drawn = {g: found for g in controlled if (found := row(g, factor, ("t_acc", "f_ent")))}
        if drawn:
            caption = f"{TUNED} {BANDS}" if factor == "decay" else BANDS
            title = f"Criteria against {_AXES[factor]}"
            yield make_chart(factor, title, caption, list(drawn.values()), list(drawn), source)
    plain = is_fasttext(largest.first.fit.representation) or not controlled
    if plain and (scores := row(largest, "rate", ("acc", "loss"))):
        title = "Accuracy and loss against learning rate"
        yield make_chart("scores", title, BANDS, [scores], [largest], source)
    if spread := [group for group in controlled if len(group.members) > 1]:
        panels = _in_pairs([_scatter(group, controls(group), units) for group in spread])
        caption = "One point for each setting: its test values, as means over seeds."
        yield make_chart("scatter", "Selectivity against gain", caption, panels, spread, source)


def _scatter(group: Group, controls: str, units: LossUnit) -> Panel:
    series = [
        Series(
            probe,
            [member.test["t_acc"] for member in members],
            [member.test["f_ent"] * MEASURES["f_ent"].scale(units) for member in members],
            band=None,
        )
        for probe, members in group_by(
            group.members, lambda m: replace(m.fit.probe, strength=None)
        ).items()
    ]
    controls += MARK * any(m.inflated(name) for m in group.members for name in ("t_acc", "f_ent"))
    return Panel(controls, axis_label("t_acc", units), axis_label("f_ent", units), {}, series)


def _in_pairs(panels: Sequence[Panel]) -> list[Sequence[Panel]]:
    return [panels[start : start + 2] for start in range(0, len(panels), 2)]


def _tick(value: float, factor: Factor) -> str:
    if factor == "budget":
        return "∞" if value == inf else f"{value / 1000:g}k" if value >= 1000 else f"{value:g}"
    if 0 < value < 0.01:
        return re.sub(r"\.?0*e-0?", "e-", f"{value:.2e}")
    return f"{value:g}"
