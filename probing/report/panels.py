"""Drawing one panel, of each kind, and the room that it needs."""

import textwrap
from math import ceil, isfinite
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.ticker import MaxNLocator

from probing.findings.text import clipped, columns_taken
from probing.printable import visible
from probing.report.chart import COLOURS, AnyPanel, Arcs, Look, Matrix, Panel, Series

MAX_TICKS = 13
MANY = 8  # lines in one panel
LETTER = 0.068  # inches, at the usual size
SHORT = 16  # characters of a row's name that fit beside it; a longer one goes above
WIDTH, HEIGHT = 3.4, 2.35  # inches: two panels span a paper's page at this size of type


class Room(NamedTuple):
    """A panel's size and margins in inches. Automatic layout would draw each figure twice more."""

    width: float
    height: float
    left: float
    bottom: float
    top: float


def room(panel: AnyPanel) -> Room:
    top = 0.1 + 0.16 * len(_wrapped(panel.title).splitlines())
    if isinstance(panel, Arcs):
        return Room(2 * WIDTH, 1.7 + top, 0.12, 0.08, top)
    if isinstance(panel, Matrix):
        left, across = 0.35 + _length(panel.rows), _tile_width(panel)
        bottom = 0.38 + (_length(panel.columns) if across < 0.5 else 0.25)
        height = (0.19 if len(panel.rows) > 8 else 0.36) * len(panel.rows) + top + bottom
        return Room(
            max(WIDTH, left + across * len(panel.columns) + 0.12), height, left, bottom, top
        )
    names = list(panel.ticks.values())
    if not panel.sideways:
        bottom = 0.32 + 0.14 * len(_wrapped(panel.x_label).splitlines())
        slanted = 0.5 * _length(names) if _slanted(panel) else 0
        return Room(WIDTH, HEIGHT + slanted, 0.62, bottom + slanted, top)
    if _named_beside(panel):
        return Room(
            WIDTH, max(1.4, 0.19 * len(names) + top + 0.46), 0.2 + _length(names), 0.46, top
        )
    return Room(WIDTH, 0.33 * len(names) + top + 0.55, 0.15, 0.46, top)


def draw_panel(axes: Axes, panel: AnyPanel) -> None:
    axes.set_title(_wrapped(panel.title), y=1.0, pad=4)
    if isinstance(panel, Matrix):
        _draw_matrix(axes, panel)
    elif isinstance(panel, Arcs):
        _draw_arcs(axes, panel)
    elif panel.sideways:
        _draw_rows(axes, panel)
    else:
        _draw_lines(axes, panel)


def style_of(look: Look) -> dict[str, Any]:
    return {
        "color": look.colour,
        "marker": look.marker,
        "markerfacecolor": ("white" if look.dashes else "none") if look.hollow else look.colour,
        "markersize": 8.5 if look.marker == "*" else 4.5 if look.dashes is None else 3.6,
        "markeredgewidth": 0 if look.marker == "*" else 0.8,
        "linestyle": "" if look.dashes is None else (0, look.dashes) if look.dashes else "-",
        "linewidth": 1.2 if look.marker else 1.0,
    }


def _draw_lines(axes: Axes, panel: Panel) -> None:
    many = sum(len(series.x) > 1 for series in panel.series) >= MANY
    shade = 0.07 if many else 0.16
    for series in panel.series:
        (y, low, high), colour = _columns(series), series.look.colour
        if not series.x:
            axes.axhline(y[0], **style_of(series.look))
            if isfinite(low[0]):
                axes.axhspan(low[0], high[0], color=colour, alpha=shade, linewidth=0)
            continue
        if np.isfinite(low).any() and len(y) > 1:
            axes.fill_between(series.x, low, high, color=colour, alpha=shade, linewidth=0)
        elif np.isfinite(low).any():
            axes.vlines(series.x, low, high, color=colour, linewidth=1)
        crowded: dict[str, Any] = (
            {"markersize": 3, "alpha": 0.8} if len(y) > 20 and not panel.ticks else {}
        )
        axes.plot(series.x, y, **style_of(series.look) | crowded)
    drawn = [y.value for series in panel.series for y in series.y if isfinite(y.value)]
    if many and drawn and (margin := 0.25 * (max(drawn) - min(drawn))):
        bottom, top = axes.get_ylim()  # one wide band must not flatten all the lines
        axes.set_ylim(max(bottom, min(drawn) - margin), min(top, max(drawn) + margin))
    if panel.ticks:
        places = sorted(panel.ticks)[:: ceil(len(panel.ticks) / MAX_TICKS)]
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if _slanted(panel) else {}
        axes.set_xticks(places, [_name(panel.ticks[place]) for place in places], **slant)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.set(xlabel=_wrapped(panel.x_label), ylabel=panel.y_label)
    axes.grid(axis="y")


def _draw_rows(axes: Axes, panel: Panel) -> None:
    for series in panel.series:
        y, low, high = _columns(series)
        axes.hlines(series.x, low, high, color=series.look.colour, linewidth=1.4)
        axes.plot(y, series.x, **style_of(series.look), clip_on=False)
    beside = _named_beside(panel)
    names = [_name(name) if beside else "" for name in panel.ticks.values()]
    axes.set_yticks(list(panel.ticks), names)
    if not beside:
        for place, name in panel.ticks.items():
            axes.text(
                0, place - 0.24, _name(name, 54), transform=axes.get_yaxis_transform(), size=7.5
            )
    axes.set(xlabel=panel.y_label, ylim=(len(panel.ticks) - 0.5, -0.5 if beside else -0.7))
    axes.set_xlim(left=min(0, axes.get_xlim()[0]))  # or a small gap would look like a large one
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y")


def _draw_matrix(axes: Axes, matrix: Matrix) -> None:
    corners = np.array([(-0.47, -0.46), (0.47, -0.46), (0.47, 0.46), (-0.47, 0.46)])
    colours = [
        to_rgba(COLOURS[tile.shade < 0], min(abs(tile.shade), 1) if isfinite(tile.shade) else 0)
        for tile in matrix.tiles.values()
    ]
    squares = [corners + place[::-1] for place in matrix.tiles]
    axes.add_collection(PolyCollection(squares, facecolors=colours, linewidths=0))
    wide = _tile_width(matrix) >= 0.5
    for (row, column), tile in matrix.tiles.items():
        ink = "white" if abs(tile.shade) > 0.7 else "black"
        size = 8.5 if wide else 6.5
        axes.text(column, row, tile.text, ha="center", va="center", color=ink, size=size)
    columns = [textwrap.fill(_name(name), 11) if wide else _name(name) for name in matrix.columns]
    axes.set_xticks(range(len(columns)), columns, rotation=0 if wide else 90)
    axes.set_yticks(range(len(matrix.rows)), list(map(_name, matrix.rows)))
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(matrix.rows) - 0.5, -0.5))
    axes.set(xlabel=matrix.x_label, ylabel=matrix.y_label)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _draw_arcs(axes: Axes, panel: Arcs) -> None:
    words = [_name(word, 14) for word in panel.words]
    widths = np.array([columns_taken(word) + 2 for word in words])
    centres, turn = widths.cumsum() - widths / 2, np.linspace(0, np.pi, 25)
    for word, centre in zip(words, centres, strict=True):
        axes.text(centre, 0, word, ha="center", va="center", size=min(8.5, 800 / widths.sum()))
    for side, group in (1, panel.above), (-1, panel.below):
        for series in group:
            for start, end in zip(series.x, series.y, strict=True):
                left, right = centres[[int(start), int(end.value)]]
                height = 0.85 * ((right - left) / widths.sum()) ** 0.6
                x = (left + right) / 2 + (right - left) / 2 * np.cos(turn)
                axes.plot(x, side * (0.12 + height * np.sin(turn)), **style_of(series.look))
    axes.set(xlim=(0, widths.sum()), ylim=(-1, 1))
    axes.set_axis_off()


def _columns(series: Series) -> Any:
    """Return a series' values, lows and highs, with NaN for what is infinite or unknown."""
    found = np.array([(each.value, each.low, each.high) for each in series.y]).reshape(-1, 3).T
    return np.where(np.isfinite(found), found, np.nan)


def _name(text: str, most: int = 28) -> str:
    return clipped(visible(text), most)


def _wrapped(text: str) -> str:
    return textwrap.fill(visible(text), 46, max_lines=2, placeholder="...")


def _length(names: Any) -> float:
    return float(LETTER * 1.1 * max(map(columns_taken, map(_name, names)), default=0))


def _slanted(panel: Panel) -> bool:
    return _length(panel.ticks.values()) * min(len(panel.ticks), MAX_TICKS) > 2.9


def _named_beside(panel: Panel) -> bool:
    return len(panel.ticks) > 12 or all(len(name) <= SHORT for name in panel.ticks.values())


def _tile_width(matrix: Matrix) -> float:
    return 0.8 if len(matrix.columns) <= 3 else max(0.19, 2.4 / len(matrix.columns))
