"""Drawing a chart with matplotlib, without pyplot's global state."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import ceil
from typing import Any

from matplotlib import rc_context, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from probing.analysis.names import shape_name
from probing.analysis.report.chart import Chart, Panel
from probing.spec import MLP, Probe

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#000000", "#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00", "#CC79A7")
MARKERS = "osD^vP<>X"
DASHES = ("-", "--", "-.", ":")
PLAIN: dict[str, Any] = {"color": COLOURS[4], "marker": "o", "markersize": 4}
MAX_TICKS = 13
PANEL = (4.3, 2.9)  # inches
STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "text.parse_math": False,  # a $ in a user's name is a dollar sign
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


@contextmanager
def house_style() -> Iterator[None]:
    with style.context("default"), rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the caption has the name in full
        yield


def render(chart: Chart) -> tuple[bytes, bytes]:
    """The PNG and the PDF."""
    png, pdf = io.BytesIO(), io.BytesIO()
    with house_style():
        figure = _draw(chart)
        figure.savefig(png, format="png", dpi=140)
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue()


def _draw(chart: Chart) -> Figure:
    probes = [s.probe for row in chart.panels for panel in row for s in panel.series if s.probe]
    looks = _looks(list(dict.fromkeys(probes)))
    labels = [textwrap.shorten(shape_name(probe), 70, placeholder="...") for probe in looks]
    rows, columns = len(chart.panels), max(map(len, chart.panels))
    width = PANEL[0] * columns if columns < 3 else 11.0
    across = max(
        1, min(len(labels), 6, int(width / (0.7 + 0.08 * max(map(len, labels), default=0))))
    )
    heading = textwrap.wrap(chart.source, int(width * 11))
    # Margins are set by hand, in inches: automatic layout draws every figure twice more.
    top, bottom = 0.45 + 0.2 * len(heading), 0.65 + 0.22 * ceil(len(labels) / across)
    height = PANEL[1] * rows - 0.6 + top + bottom
    figure = Figure(figsize=(width, height))
    grid = figure.add_gridspec(
        rows,
        columns,
        left=0.85 / width,
        right=1 - 0.2 / width,
        top=1 - top / height,
        bottom=bottom / height,
        wspace=0.28 if columns < 3 else 0.33,
        hspace=0.42,
    )
    figure.suptitle("\n".join(heading), y=1 - 0.08 / height, fontsize=10.5, fontweight="bold")
    for row, panels in enumerate(chart.panels):
        for column, panel in enumerate(panels):
            _draw_panel(figure.add_subplot(grid[row, column]), panel, looks)
    if looks:
        joined = any(series.band for series in chart.panels[0][0].series)
        handles = [
            Line2D([], [], **(look if joined else look | {"linestyle": ""}))
            for look in looks.values()
        ]
        figure.legend(
            handles, labels, loc="lower center", ncols=across, frameon=False, handlelength=2.6
        )
    return figure


def _looks(probes: Sequence[Probe]) -> dict[Probe, dict[str, Any]]:
    """Colour and marker tell the width; dashes and hollow markers tell the depth."""

    def family(probe: Probe) -> tuple[int, bool, str]:
        return probe.width, probe.target != MLP, shape_name(replace(probe, layers=1, width=1))

    families = sorted({family(probe) for probe in probes})
    looks = {}
    for probe in sorted(probes, key=lambda probe: (family(probe), probe.layers)):
        index, depth = families.index(family(probe)), max(probe.layers - 1, 0)
        colour = COLOURS[index % len(COLOURS)]
        looks[probe] = {
            "color": colour,
            "marker": MARKERS[index % len(MARKERS)],
            "markerfacecolor": "none" if depth % 2 else colour,
            "markersize": 4,
            "linestyle": DASHES[depth % len(DASHES)],
            "linewidth": 1.2,
        }
    return looks


def _draw_panel(axes: Axes, panel: Panel, looks: dict[Probe, dict[str, Any]]) -> None:
    for series in panel.series:
        look = looks[series.probe] if series.probe else PLAIN
        if series.band:
            axes.fill_between(series.x, *series.band, color=look["color"], alpha=0.15, linewidth=0)
        (line,) = axes.plot(series.x, series.y, **look)
        if not series.band:
            line.set(linestyle="", alpha=0.8)
    if panel.ticks:
        places = sorted(panel.ticks)[:: ceil(len(panel.ticks) / MAX_TICKS)]
        axes.set_xticks(places, [panel.ticks[place] for place in places])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.set_title(panel.title, y=1.0)
    axes.set_xlabel(textwrap.fill(panel.x_label, 52))
    axes.set_ylabel(panel.y_label)
    axes.grid(axis="y")
