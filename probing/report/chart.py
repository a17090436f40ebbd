"""What a figure shows. `drawing` puts it on paper."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite, isnan, nan
from typing import Any, NamedTuple, Self

from probing.findings.intervals import Estimate
from probing.report.sheet import INFLATED, NOTES

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart, and then
# five more. The markers and dashes differ too, and the three lengths have no common factor.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#8F9A27", "#6A3DE8", "#8C613C", "#8A8A8A", "#E41A5C"),
)
MARKERS = "osD^v<>phXP"
DASHES = ((), (4, 2), (5, 1.5, 1, 1.5), (1, 1.5), (8, 2), (3, 1, 1, 1, 1, 1))
GREY = "#555555"
_LEAST_REACH, _FAILED = 0.1, 1.0  # how far below 0 an axis goes at least, and need go at most
_FLATTENS = 3  # times that reach


class Look(NamedTuple):
    colour: str
    marker: str = ""
    dashes: tuple[float, ...] | None = ()  # None for no line
    hollow: bool = False

    @classmethod
    def of(cls, index: int, variant: int = 0) -> Self:
        """Return a look from the palette. Series that belong together share an `index`."""
        colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
        return cls(colour, marker, DASHES[variant % len(DASHES)], bool(variant % 2))


BEST = Look("#000000", "*", None)


@dataclass(frozen=True)
class Series:
    label: str
    look: Look
    x: Sequence[float]  # empty for a level line, which has one value
    y: Sequence[Estimate]

    @classmethod
    def exact(cls, label: str, look: Look, x: Sequence[float], y: Iterable[float]) -> Self:
        return cls(label, look, x, [Estimate(value, nan, nan) for value in y])


@dataclass(frozen=True)
class Panel:
    """A plot of lines with bands, or points with bars. If `sideways`, x runs down the page."""

    title: str
    x_label: str
    y_label: str
    ticks: Mapping[float, str]
    series: Sequence[Series]
    sideways: bool = False
    note: str = ""  # for the caption
    bottomless: bool = False  # whether a failure can have any score, however far below 0

    @property
    def floor(self) -> float | None:
        """Where to draw the values that lie so far below 0 that they would flatten the rest."""
        values = sorted(y.value for each in self.series for y in each.y if isfinite(y.value))
        if not (self.bottomless and values):
            return None
        reach = max(values[-1], min(-values[len(values) // 2], _FAILED), _LEAST_REACH)
        return -reach if values[0] < -_FLATTENS * reach else None

    @property
    def off_scale(self) -> list[tuple[float, float]]:
        """The place and the true value of each point that is drawn at the `floor`."""
        floor = self.floor
        points = (pair for each in self.series for pair in zip(each.x, each.y, strict=False))
        return [(x, y.value) for x, y in points if floor is not None and y.value < floor]

    def records(self) -> Iterator[dict[str, Any]]:
        for series in self.series:
            for x, y in zip(series.x or [nan], series.y, strict=True):
                about = {"panel": self.title, "measure": self.y_label, "series": series.label}
                point = {"x": self.ticks.get(x, x), "value": y.value, "low": y.low, "high": y.high}
                yield about | point


class Tile(NamedTuple):
    value: float
    shade: float  # from -1 (orange) through 0 (blank) to 1 (blue)
    text: str


@dataclass(frozen=True)
class Matrix:
    title: str
    x_label: str
    y_label: str
    rows: Sequence[str]
    columns: Sequence[str]
    tiles: Mapping[tuple[int, int], Tile]  # by row and column
    series: Sequence[Series] = ()
    note: str = ""

    def records(self) -> Iterator[dict[str, Any]]:
        for (row, column), tile in self.tiles.items():
            place = {"series": self.rows[row], "x": self.columns[column]}
            yield {"panel": self.title, "measure": "", **place, "value": tile.value}


@dataclass(frozen=True)
class Arcs:
    """Words in a line, with arcs between them. A series has their starts as x and ends as y."""

    title: str
    words: Sequence[str]
    above: Sequence[Series]
    below: Sequence[Series]
    x_label: str = ""
    y_label: str = "trees"
    note: str = ""

    @property
    def series(self) -> Sequence[Series]:
        return [*self.above, *self.below]

    def records(self) -> Iterator[dict[str, Any]]:
        for series in self.series:
            for start, end in zip(series.x, series.y, strict=True):
                about = {"panel": self.title, "measure": "edge", "series": series.label}
                yield about | {"x": start, "value": end.value}


AnyPanel = Panel | Matrix | Arcs


@dataclass(frozen=True)
class Chart:
    name: str  # of its files, and its LaTeX label
    heading: str  # what it is of, for a picture that leaves the page
    caption: str
    panels: Sequence[AnyPanel]  # drawn two to a row
    remark: str = ""  # as a sheet's
    number: int | None = None  # of the paper's figure that it stands for

    @property
    def legend(self) -> dict[str, Look]:
        found = (series for panel in self.panels for series in panel.series)
        return {own.label: own.look for own in sorted(found, key=lambda own: own.look == BEST)}

    @property
    def notes(self) -> list[str]:
        """The notes that say what the chart's bands, bars and marks mean."""
        notes = [self.intervals, *(panel.note for panel in self.panels)]
        if any(isinstance(panel, Panel) and panel.off_scale for panel in self.panels):
            notes.append("Scores far below 0 are drawn at the axis's end, with their value.")
        if any(panel.title.endswith(INFLATED) for panel in self.panels):
            notes.append(f"{INFLATED} {NOTES[INFLATED]}")
        return [note for note in notes if note]

    @property
    def intervals(self) -> str:
        """The sentence that says what the bands or bars are, if the chart has any."""
        kinds = {
            "bars" if series.look.dashes is None or len(series.x) == 1 else "bands"
            for panel in self.panels
            for series in panel.series
            if any(not isnan(each.low) for each in series.y)
        }
        return f"{' and '.join(sorted(kinds)).capitalize()} are 95% intervals." if kinds else ""
