"""Drawing one panel, of each kind, and the room that it needs."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, isfinite
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.ticker import MaxNLocator

from probing.findings.text import clipped, columns_taken, number
from probing.printable import visible
from probing.report.chart import COLOURS, AnyPanel, Arcs, Look, Matrix, Panel, Series

MAX_TICKS = 13
MANY = 8  # lines in one panel
LETTER = 0.068  # inches, at the usual size
SHORT = 16  # characters of a row's name that fit beside it; a longer one goes above
_SWAPPED = (
    6  # colours of the palette that give way to a caller's. Black and grey keep their meaning
)
_SLANTED = 0.68  # of a name's length, that it takes in height at 45 degrees
_LEAST_SLANTED = 0.3  # inches of a tile; under narrower ones, slanted names would touch
WIDTH, HEIGHT = 3.4, 2.35  # inches: two panels span a paper's page at this size of type


class Room(NamedTuple):
    """A panel's size and margins in inches. Automatic layout would draw each figure twice more."""

    width: float
    height: float
    left: float
    bottom: float
    top: float


@dataclass(frozen=True)
class Pen:
    """How looks are drawn: in the report's own style or, given `colours`, in a caller's."""

    colours: Mapping[str, Any] | None = None  # that take the place of ours

    @classmethod
    def of_caller(cls) -> Self:
        cycle = rcParams["axes.prop_cycle"].by_key().get("color", ())
        return cls(dict(zip(COLOURS[:_SWAPPED], cycle, strict=False)))

    @property
    def is_ours(self) -> bool:
        return self.colours is None

    def colour(self, ours: str) -> Any:
        return (self.colours or {}).get(ours, ours)

    def line(self, look: Look) -> dict[str, Any]:
        colour = self.colour(look.colour)
        style = {
            "color": colour,
            "marker": look.marker,
            "markerfacecolor": ("white" if look.dashes else "none") if look.hollow else colour,
            "linestyle": "" if look.dashes is None else (0, look.dashes) if look.dashes else "-",
        }
        if not self.is_ours:
            return style | (
                {"markersize": 2 * rcParams["lines.markersize"]} if look.marker == "*" else {}
            )
        return style | {
            "markersize": 8.5 if look.marker == "*" else 4.5 if look.dashes is None else 3.6,
            "markeredgewidth": 0 if look.marker == "*" else 0.8,
            "linewidth": 1.2 if look.marker else 1.0,
        }

    def size(self, points: float) -> float:
        """Return the size of some text, in proportion to the caller's type."""
        return points if self.is_ours else points * float(rcParams["font.size"]) / 8.5


def shortened(names: Sequence[str], most: int = 28) -> list[str]:
    """Return the names cut to about this length, or to whatever keeps different ones different."""
    whole = [*map(visible, names)]
    while len({*(cut := [clipped(name, most) for name in whole])}) < len({*whole}):
        most += 4
    return cut


def room(panel: AnyPanel) -> Room:
    top = 0.1 + 0.16 * len(_wrapped(panel.title).splitlines())
    if isinstance(panel, Arcs):
        return Room(2 * WIDTH, 1.7 + top, 0.12, 0.08, top)
    if isinstance(panel, Matrix):
        left, across = 0.35 + _length(panel.rows), _tile_width(panel)
        slant = _SLANTED if across >= _LEAST_SLANTED else 1
        bottom = 0.38 + (0.25 if _fit_upright(panel) else slant * _length(panel.columns))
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


def draw_panel(axes: Axes, panel: AnyPanel, pen: Pen) -> None:
    axes.set_title(_wrapped(panel.title), y=1.0, pad=4)
    if isinstance(panel, Matrix):
        _draw_matrix(axes, panel, pen)
    elif isinstance(panel, Arcs):
        _draw_arcs(axes, panel, pen)
    elif panel.sideways:
        _draw_rows(axes, panel, pen)
    else:
        _draw_lines(axes, panel, pen)


def _draw_lines(axes: Axes, panel: Panel, pen: Pen) -> None:
    many = sum(len(series.x) > 1 for series in panel.series) >= MANY
    shade = 0.07 if many else 0.16
    for series in panel.series:
        (y, low, high), colour = _columns(series, panel.floor), pen.colour(series.look.colour)
        if not series.x:
            axes.axhline(y[0], **pen.line(series.look))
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
        axes.plot(series.x, y, **pen.line(series.look) | crowded)
    for place, value in panel.off_scale:
        _note_off_scale(axes, (place, panel.floor or 0), value, pen)
    drawn = [y for series in panel.series for y in _columns(series, panel.floor)[0] if isfinite(y)]
    if many and drawn and (margin := 0.25 * (max(drawn) - min(drawn))):
        bottom, top = axes.get_ylim()  # one wide band must not flatten all the lines
        axes.set_ylim(max(bottom, min(drawn) - margin), min(top, max(drawn) + margin))
    if panel.ticks:
        places = sorted(panel.ticks)[:: ceil(len(panel.ticks) / MAX_TICKS)]
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if _slanted(panel) else {}
        axes.set_xticks(places, shortened([panel.ticks[place] for place in places]), **slant)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.set(xlabel=_wrapped(panel.x_label), ylabel=panel.y_label)
    if pen.is_ours:
        axes.grid(axis="y")


def _draw_rows(axes: Axes, panel: Panel, pen: Pen) -> None:
    for series in panel.series:
        y, low, high = _columns(series, panel.floor)
        axes.hlines(series.x, low, high, color=pen.colour(series.look.colour), linewidth=1.4)
        axes.plot(y, series.x, **pen.line(series.look), clip_on=False)
    beside = _named_beside(panel)
    names = shortened([*panel.ticks.values()], 28 if beside else 54)
    axes.set_yticks(list(panel.ticks), names if beside else [""] * len(names))
    for place, value in panel.off_scale:
        _note_off_scale(axes, (panel.floor or 0, place), value, pen)
    if not beside:
        for place, name in zip(panel.ticks, names, strict=True):
            axes.text(
                0, place - 0.24, name, transform=axes.get_yaxis_transform(), size=pen.size(7.5)
            )
    axes.set(xlabel=panel.y_label, ylim=(len(panel.ticks) - 0.5, -0.5 if beside else -0.7))
    axes.set_xlim(left=min(0, axes.get_xlim()[0]))  # or a small gap would look like a large one
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    if pen.is_ours:
        axes.grid(axis="y")


def _draw_matrix(axes: Axes, matrix: Matrix, pen: Pen) -> None:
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
        size = pen.size(8.5 if wide else 6.5)
        axes.text(column, row, tile.text, ha="center", va="center", color=ink, size=size)
    columns, upright = shortened(matrix.columns), _fit_upright(matrix)
    slant: dict[str, Any] = (
        {} if upright else {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    )
    if not upright and _tile_width(matrix) < _LEAST_SLANTED:
        slant = {"rotation": 90}
    axes.set_xticks(
        range(len(columns)), [*map(_in_lines, columns)] if upright else columns, **slant
    )
    for label in axes.get_xticklabels():
        if len(label.get_text()) <= 2:  # such as a layer's number, which always fits upright
            label.set(rotation=0, ha="center")
    axes.set_yticks(range(len(matrix.rows)), shortened(matrix.rows))
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(matrix.rows) - 0.5, -0.5))
    axes.set(xlabel=matrix.x_label, ylabel=matrix.y_label)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _draw_arcs(axes: Axes, panel: Arcs, pen: Pen) -> None:
    words = [clipped(visible(word), 14) for word in panel.words]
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
                axes.plot(x, side * (0.12 + height * np.sin(turn)), **pen.line(series.look))
    axes.set(xlim=(0, widths.sum()), ylim=(-1, 1))
    axes.set_axis_off()


def _note_off_scale(axes: Axes, place: tuple[float, float], value: float, pen: Pen) -> None:
    """Write the true value beside a point that is drawn at the panel's floor."""
    style: dict[str, Any] = {"textcoords": "offset points", "size": pen.size(6.5)}
    axes.annotate(number(value, 1), place, (5, 0), va="center", **style)


def _columns(series: Series, floor: float | None) -> Any:
    """Return a series' values, lows and highs, with NaN for what is infinite or unknown."""
    found = np.array([(each.value, each.low, each.high) for each in series.y]).reshape(-1, 3).T
    return np.where(np.isfinite(found), found, np.nan).clip(min=-np.inf if floor is None else floor)


def _wrapped(text: str) -> str:
    return textwrap.fill(visible(text), 46, max_lines=2, placeholder="...")


def _length(names: Any) -> float:
    return float(LETTER * 1.1 * max(map(columns_taken, shortened([*names])), default=0))


def _slanted(panel: Panel) -> bool:
    return _length(panel.ticks.values()) * min(len(panel.ticks), MAX_TICKS) > 2.9


def _named_beside(panel: Panel) -> bool:
    return len(panel.ticks) > 12 or all(len(name) <= SHORT for name in panel.ticks.values())


def _tile_width(matrix: Matrix) -> float:
    return 0.8 if len(matrix.columns) <= 3 else max(0.19, 2.4 / len(matrix.columns))


def _in_lines(name: str) -> str:
    return textwrap.fill(name, 11, break_long_words=False)


def _fit_upright(matrix: Matrix) -> bool:
    """Return whether the columns' names fit under their tiles, on two lines at most."""
    wrapped = [_in_lines(name).splitlines() for name in shortened(matrix.columns)]
    widest = max((columns_taken(line) for own in wrapped for line in own), default=0)
    return LETTER * widest <= _tile_width(matrix) - 0.04 and all(len(own) <= 2 for own in wrapped)
