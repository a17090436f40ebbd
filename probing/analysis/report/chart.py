"""What a figure shows. `drawing` puts it on paper."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from probing.analysis.groups import Group
from probing.analysis.measured import Measured
from probing.analysis.text import MARK
from probing.measures import MEASURES, LossUnit
from probing.spec import Probe

BANDS = "Lines are means over seeds on test; bands run from the lowest seed to the highest."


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


def make_chart(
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
    if any(MARK in panel.title for row in panels for panel in row):
        caption += f" {MARK} Some values are inflated: their control does worse than the prior."
    name = re.sub(r"[^a-z0-9]+", "_", f"{kind} {source} {suffix}".lower())[:120].strip("_")
    return Chart(kind, name, source, title, None, caption, panels, groups)


def line_panel(
    name: str,
    controls: str,
    axis: str,
    ticks: Mapping[float, str],
    lines: Mapping[Probe, Mapping[float, Measured]] | Mapping[None, Mapping[float, Measured]],
    units: LossUnit,
) -> Panel:
    series = []
    for probe, line in lines.items():
        seeds = [
            member.tally(name).by_seed * MEASURES[name].scale(units) for member in line.values()
        ]
        band = [float(s.min()) for s in seeds], [float(s.max()) for s in seeds]
        series.append(Series(probe, list(line), [float(s.mean()) for s in seeds], band))
    measure = MEASURES[name]
    title = f"{name}, {controls}" if measure.less else f"probing {measure.title}"
    title += MARK * any(
        member.inflated(name) for line in lines.values() for member in line.values()
    )
    return Panel(title, axis, axis_label(name, units), ticks, series)


def axis_label(name: str, units: LossUnit) -> str:
    measure = MEASURES[name]
    unit = {"accuracy": "share of examples", "nats": f"{units} per example"}.get(measure.unit)
    return f"{measure.title} ({unit})" if unit else measure.title
