"""Drawing a chart with matplotlib, in fonts that have its script, without pyplot's global state."""

import io
import logging
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from math import ceil
from typing import Any

import numpy as np
from matplotlib import font_manager, rc_context, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Bbox

from probing.errors import InputError
from probing.findings.text import clipped, columns_taken, count
from probing.printable import visible
from probing.report.chart import Arcs, Chart, Look, Matrix
from probing.report.panels import LETTER, Pen, draw_panel, room, shortened
from probing.torch_state import one_at_a_time

DPI = 160
STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 8.5,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "axes.linewidth": 0.6,
    "axes.facecolor": "none",
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "grid.color": "#dddddd",
    "grid.linewidth": 0.5,
    "text.parse_math": False,  # a $ in a user's name is a dollar sign
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",  # the browser sets the text, in any script that it has a font for
    "svg.hashsalt": "probe-select",  # the same ids every time
}
log = logging.getLogger(__name__)

USUAL = "DejaVu Sans"  # comes with matplotlib


class Drawing(Figure):
    """A figure that a notebook shows without pyplot, whose global state is left alone."""

    cells: Sequence[Bbox] = ()  # of the panels, in inches
    body: Bbox | None = None  # all but the heading, which a paper's caption replaces
    unwritten = ""  # the characters that no installed font has

    def _repr_png_(self) -> bytes:
        return self.as_bytes("png")

    def as_bytes(self, kind: str, **options: Any) -> bytes:
        content = io.BytesIO()
        with _house_style():
            self.savefig(content, format=kind, dpi=DPI, **options)
        return content.getvalue()

    def as_pdf(self) -> bytes:
        self.texts[0].set_visible(False)
        content = self.as_bytes("pdf", bbox_inches=self.body, metadata={"CreationDate": None})
        self.texts[0].set_visible(True)
        return content

    def pictures(self) -> list["Picture"]:
        """Return each panel as a picture of its own, so that a narrow page can stack them."""
        everything, found = [*self.axes, *self.legends, *self.texts], []
        for axes, cell in zip(self.axes, self.cells, strict=True):
            for artist in everything:
                artist.set_visible(artist is axes)
            svg = self.as_bytes("svg", bbox_inches=cell, facecolor="none", metadata={"Date": None})
            found.append(Picture(_for_a_page(svg.decode()), cell.width, cell.height))
        for artist in everything:
            artist.set_visible(True)
        return found


@dataclass(frozen=True)
class Picture:
    svg: str
    width: float  # inches
    height: float


def draw(chart: Chart) -> Drawing:
    families, unwritten = fonts_for(" ".join(_texts(chart)))
    with _house_style(), rc_context({"font.family": families}):
        figure = _draw(chart)
        for axes in figure.axes:  # ticks are made when first drawn, under the fonts of that time
            axes.tick_params(labelfontfamily=families)
    figure.unwritten = unwritten
    return figure


def draw_into(chart: Chart, given: Any) -> Figure:
    """Draw the first panels into a caller's axes, under their own style, and return the figure."""
    targets = np.ravel(given).tolist()
    if not targets or not all(isinstance(each, Axes) for each in targets):
        raise InputError(f"ax must be matplotlib axes, or a list of them, not {given!r:.60}")
    if len(targets) > len(chart.panels):
        raise InputError(
            f"ax has {len(targets)} axes, but the figure has {count(len(chart.panels), 'panel')}"
        )
    pen, labelled = Pen.of_caller(), set[str]()
    for axes, panel in zip(targets, chart.panels, strict=False):
        draw_panel(axes, panel, pen)
        alone = replace(chart, panels=[panel])
        if key := _keys(alone):
            lines = [axes.get_xlabel(), *textwrap.wrap(" ".join(key), 45)]
            axes.set_xlabel("\n".join(lines))
        looks = alone.legend
        if looks := {label: look for label, look in looks.items() if label not in labelled}:
            handles = [Line2D([], [], **pen.line(look)) for look in looks.values()]
            axes.legend(
                handles, [f" {label}" for label in shortened([*looks], 48)], fontsize="small"
            )
            labelled |= {*looks}
        for text in axes.findobj(Text):  # a $ in a user's name is a dollar sign
            if "$" in text.get_text() and "mathdefault" not in text.get_text():
                text.set_parse_math(False)
    figure: Figure = targets[0].figure.figure  # of a subfigure too
    return figure


def marker_path(look: Look) -> str:
    """Return a marker's outline as an SVG path around the origin, for a legend on the page."""
    if not look.marker:
        return ""
    marker = MarkerStyle(look.marker)
    transform = marker.get_transform() + Affine2D().scale(13 if look.marker == "*" else 7)
    points = np.asarray(marker.get_path().to_polygons(transform)[0])
    return "M" + " ".join(f"{x:.1f},{-y:.1f}" for x, y in points) + "Z"


@contextmanager
def _house_style() -> Iterator[None]:
    """Apply the report's style. matplotlib's settings are global, so threads take turns."""
    with one_at_a_time(), style.context("default"), rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `warn_of` says so once
        yield


def _draw(chart: Chart) -> Drawing:
    rooms = [room(panel) for panel in chart.panels]
    across, tall = max(each.width for each in rooms), max(each.height for each in rooms)
    columns, rows = min(len(rooms), 2), ceil(len(rooms) / 2)
    width, labels = across * columns, shortened([*chart.legend], 48)
    entry = 0.6 + LETTER * max(map(columns_taken, labels), default=0)
    in_a_row = max(1, min(len(labels), int(width / entry)))
    heading = textwrap.wrap(visible(chart.heading), int(width * 12), max_lines=3)
    key = [line for note in _keys(chart) for line in textwrap.wrap(note, int(width * 15))]
    below = 0.17 * (ceil(len(labels) / in_a_row) + bool(chart.intervals) + len(key)) + 0.1
    height = below + tall * rows + 0.08 + 0.17 * len(heading)

    figure = Drawing(figsize=(width, height))
    figure.text(0.5, 1 - 0.06 / height, "\n".join(heading), ha="center", va="top", size=9.5)
    figure.body = Bbox.from_bounds(0, 0, width, below + tall * rows)
    figure.cells = [
        Bbox.from_bounds(at % 2 * across, below + (rows - 1 - at // 2) * tall, across, tall)
        for at in range(len(rooms))
    ]
    top = max(each.top for each in rooms)
    for panel, own, cell in zip(chart.panels, rooms, figure.cells, strict=True):
        x, y = cell.x0 + own.left, cell.y0 + own.bottom
        box = x / width, y / height, (cell.x1 - 0.12 - x) / width, (cell.y1 - top - y) / height
        draw_panel(axes := figure.add_axes(box), panel, Pen())
        # Left to matplotlib, each label would be placed by measuring every tick at every drawing.
        axes.yaxis.set_label_coords((0.2 - own.left) / (box[2] * width), 0.5)
        drop = own.bottom - 0.06 - 0.14 * len(axes.get_xlabel().splitlines())
        axes.xaxis.set_label_coords(0.5, -drop / (box[3] * height))
    if key:
        figure.text(0.5, (below - 0.04) / height, "\n".join(key), ha="center", va="top", size=8)
    if labels:
        handles = [Line2D([], [], **Pen().line(look)) for look in chart.legend.values()]
        # matplotlib hides a label that starts with an underscore.
        figure.legend(
            handles, [f" {label}" for label in labels], loc="lower center", ncols=in_a_row,
            frameon=False, title=chart.intervals or None, fontsize=8, title_fontsize=8,
            handlelength=2.6, handletextpad=0.3, columnspacing=1.2, borderaxespad=0.2,
            labelspacing=0.35,
        )  # fmt: skip
    return figure


def _keys(chart: Chart) -> list[str]:
    """Return what the shades and marks of the matrices mean, which no legend can show."""
    return [panel.note for panel in chart.panels if isinstance(panel, Matrix) and panel.note]


def _texts(chart: Chart) -> Iterator[str]:
    yield from map(visible, (chart.heading, *chart.legend, *_keys(chart)))
    for panel in chart.panels:
        if isinstance(panel, Matrix):
            names = [*panel.rows, *panel.columns]
        else:
            names = [*(panel.words if isinstance(panel, Arcs) else panel.ticks.values())]
        yield from map(visible, (panel.title, panel.x_label, *names))


def _for_a_page(svg: str) -> str:
    """Shrink an SVG to a third, and give it the page's font. Only tags change, and no text."""
    styles: dict[str, int] = {}

    def as_class(found: re.Match[str]) -> str:
        style = re.sub(r"font-family:[^;]*", "font-family: system-ui, sans-serif", found[1])
        return f'class="s{styles.setdefault(style, len(styles))}"'

    def tag(found: re.Match[str]) -> str:
        text = re.sub(r"(\.\d\d)\d+", r"\1", " ".join(found[1].split()))
        text = re.sub(r'(?<=^<g) id="[^"]*"| transform="rotate\(-0 [^"]*"|xlink:(?=href)', "", text)
        return re.sub(r'style="([^"]*)"', as_class, text)

    body = re.sub(r"<metadata>.*?</metadata>", "", svg[svg.index("<svg") :], count=1, flags=re.S)
    body = re.sub(r"(?:(?<=>)\s+)?(<[^>]+>)", tag, body)
    rules = "".join(f".s{number}{{{style}}}" for style, number in styles.items())
    return body.replace("</style>", f"{rules}</style>", 1)


def fonts_for(text: str) -> tuple[list[str], str]:
    """Return the font families that together draw the text, and the characters that none has.

    font_manager lists the fonts, but cannot find one by character. Naming them all as fallbacks
    would slow every figure, and draw Last Resort's boxes where a later font has the character.
    """
    families, missing = [USUAL], {each for each in text if not each.isascii() and each.strip()}
    for family, path in _installed() if missing else ():
        if drawn := missing & _characters(path):
            families.append(family)
            if not (missing := missing - drawn):
                break
    return list(dict.fromkeys(families)), "".join(sorted(missing))


def font_warning(unwritten: str) -> str:
    return (
        f"No font known to matplotlib has {clipped(unwritten, 20)}, so PDF and PNG figures show "
        "boxes there. Install one, and delete matplotlib's font cache."
    )


def warn_of(unwritten: str) -> None:
    if unwritten:
        log.warning("%s", font_warning("".join(sorted(set(unwritten)))))


def _installed() -> Iterator[tuple[str, str]]:
    """Return the regular faces' families and files, sans first. Last Resort has only boxes."""
    faces = [
        face
        for face in font_manager.fontManager.ttflist
        if face.style == "normal" and face.weight in (400, "normal", "regular")
        if not face.name.replace(" ", "").lstrip(".").startswith(("LastResort", "cm"))
    ]
    faces.sort(key=lambda face: (face.name != USUAL, "Sans" not in face.name, face.name))
    return ((face.name, face.fname) for face in faces)


@cache
def _characters(path: str) -> frozenset[str]:
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):  # matplotlib's list outlives the fonts that it names
        return frozenset()
    return frozenset(map(chr, font.get_charmap())) if font.scalable else frozenset()
