"""What each figure shows. `drawing` puts it on paper."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, log10

from probing.analysis.comparisons import equally_tuned
from probing.analysis.groups import Group, by_encoder
from probing.analysis.measures import MEASURES, Measured, Units, scale, unit_of
from probing.analysis.report.paper_figures import is_fasttext, paper_number
from probing.analysis.settings import group_by
from probing.analysis.study import Analysis
from probing.analysis.sweeps import Factor, sweep
from probing.spec import Probe

BANDS = "Lines are means over seeds on test; bands run from the lowest seed to the highest."
TUNED = "Each point uses the learning rate with the best dev accuracy."
_AXES = {"budget": "step budget", "decay": "weight decay", "rate": "learning rate"}


@dataclass(frozen=True)
class Series:
    probe: Probe | None
    x: Sequence[float]
    y: Sequence[float]
    band: tuple[Sequence[float], Sequence[float]] | None  # None for loose points


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    ticks: Mapping[float, str]
    series: Sequence[Series]


@dataclass(frozen=True)
class Chart:
    kind: str
    name: str  # of its files
    source: str
    title: str
    number: int | None  # of the paper's figure that it stands for
    caption: str
    panels: Sequence[Sequence[Panel]]
    groups: Sequence[Group]


def charts(analysis: Analysis) -> list[Chart]:
    sources = group_by(
        analysis.main_groups, lambda group: (group.first.fit.data, group.first.fit.representation)
    )
    found = [chart for groups in sources.values() for chart in _of_source(groups, analysis)]
    found += [
        chart for groups in by_encoder(analysis.groups) for chart in _layers(groups, analysis)
    ]
    # Names that differ only in what a file name cannot hold are numbered.
    return [
        replace(chart, name=f"{name}-{index + 1}" if index else name)
        for name, namesakes in group_by(found, lambda chart: chart.name).items()
        for index, chart in enumerate(namesakes)
    ]


def _chart(
    kind: str,
    title: str,
    caption: str,
    panels: Sequence[Sequence[Panel]],
    groups: Sequence[Group],
    source: str,
    suffix: str = "",
) -> Chart:
    fit = groups[0].first.fit
    if fit.data.labeller:
        caption += f" The data are model-labelled by {fit.data.labeller}."
    name = re.sub(r"[^a-z0-9]+", "_", f"{kind} {source} {suffix}".lower())[:120].strip("_")
    return Chart(kind, name, source, title, paper_number(kind, fit), caption, panels, groups)


def _of_source(groups: Sequence[Group], analysis: Analysis) -> Iterator[Chart]:
    names, units = analysis.names, analysis.units
    source = names.source(groups[0].first)
    controlled = [group for group in groups if group.first.unit]
    largest = max(groups, key=lambda group: len(group.members))

    def controls(group: Group) -> str:
        return names.controls(group.first.unit, group.first.task_seed)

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
        return [_panel(name, controls(group), axis, ticks, lines, units) for name in measures]

    for group in controlled or [largest]:
        layout = [("acc", "t_acc", "f_acc"), ("loss", "t_ent", "f_ent")]
        rows = [
            row(group, "budget", line) for line in (layout if controlled else [("acc", "loss")])
        ]
        if rows[0]:
            title = f"Scores against step budget, {controls(group)}"
            caption = f"{TUNED} {BANDS}"
            yield _chart("budget", title, caption, rows, [group], source, controls(group))
    factors: tuple[Factor, ...] = ("decay", "rate")
    for factor in factors:
        drawn = {g: found for g in controlled if (found := row(g, factor, ("t_acc", "f_ent")))}
        if drawn:
            caption = f"{TUNED} {BANDS}" if factor == "decay" else BANDS
            title = f"Criteria against {_AXES[factor]}"
            yield _chart(factor, title, caption, list(drawn.values()), list(drawn), source)
    plain = is_fasttext(largest.first.fit.representation) or not controlled
    if plain and (scores := row(largest, "rate", ("acc", "loss"))):
        title = "Accuracy and loss against learning rate"
        yield _chart("scores", title, BANDS, [scores], [largest], source)
    if spread := [group for group in controlled if len(group.members) > 1]:
        panels = _in_pairs([_scatter(group, controls(group), units) for group in spread])
        caption = "One point for each setting: its test values, as means over seeds."
        yield _chart("scatter", "Selectivity against gain", caption, panels, spread, source)


def _layers(groups: Sequence[Group], analysis: Analysis) -> Iterator[Chart]:
    names = analysis.names
    rows: list[list[Panel]] = []

    def layer(group: Group) -> int:
        return group.first.fit.representation.layer or 0

    scored = sorted((group for group in groups if group.having("loss")), key=layer)
    draws = group_by(scored, lambda g: names.controls(g.first.unit, g.first.task_seed))
    draws = {controls: found for controls, found in draws.items() if len(found) > 1}
    for controls, found in sorted(draws.items(), key=lambda item: -len(item[1])):
        line = dict(zip(map(float, map(layer, found)), equally_tuned(found), strict=True))
        ticks = {place: f"{place:g}" for place in line}
        layout = [("acc", "loss")] * (not rows) + [("t_acc", "f_ent")] * bool(found[0].first.unit)
        rows += [
            [
                _panel(n, controls, "encoder layer", ticks, {None: line}, analysis.units)
                for n in pair
            ]
            for pair in layout
        ]
    if rows:
        source = re.sub(r" layer \d+", "", names.source(scored[0].first))
        caption = (
            "Each layer uses the probe with its lowest dev loss, among those tried on every "
            f"layer, if any were. {BANDS}"
        )
        yield _chart("layers", "Scores by encoder layer", caption, rows, scored, source)


def _panel(
    name: str,
    controls: str,
    axis: str,
    ticks: Mapping[float, str],
    lines: Mapping[Probe, Mapping[float, Measured]] | Mapping[None, Mapping[float, Measured]],
    units: Units,
) -> Panel:
    series = []
    for probe, line in lines.items():
        seeds = [member.tally(name).by_seed * scale(name, units) for member in line.values()]
        band = [float(s.min()) for s in seeds], [float(s.max()) for s in seeds]
        series.append(Series(probe, list(line), [float(s.mean()) for s in seeds], band))
    measure = MEASURES[name]
    title = f"{name}, {controls}" if measure.less else f"probing {measure.title}"
    return Panel(title, axis, _axis(name, units), ticks, series)


def _scatter(group: Group, controls: str, units: Units) -> Panel:
    series = [
        Series(
            probe,
            [member.test["t_acc"] for member in members],
            [member.test["f_ent"] * scale("f_ent", units) for member in members],
            band=None,
        )
        for probe, members in group_by(group.members, lambda member: member.fit.probe).items()
    ]
    return Panel(controls, _axis("t_acc", units), _axis("f_ent", units), {}, series)


def _axis(name: str, units: Units) -> str:
    if unit_of(name, units) == "accuracy":
        return f"{MEASURES[name].title} (share of words)"
    return f"{MEASURES[name].title} ({units} per word)"


def _in_pairs(panels: Sequence[Panel]) -> list[Sequence[Panel]]:
    return [panels[start : start + 2] for start in range(0, len(panels), 2)]


def _tick(value: float, factor: Factor) -> str:
    if factor == "budget":
        return "∞" if value == inf else f"{value / 1000:g}k" if value >= 1000 else f"{value:g}"
    if 0 < value < 0.01:
        return re.sub(r"\.?0*e-0?", "e-", f"{value:.2e}")
    return f"{value:g}"
