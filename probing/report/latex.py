"""Tables and figures for a two-column paper, with the booktabs and graphicx packages alone.

A table is set in 8 pt and never shrunk. To fit, its words wrap, then its intervals go under their
values, and then its columns go on in a second part.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

from probing.printable import visible
from probing.report.chart import Chart
from probing.report.glossary import GAIN, NAMES_GAIN
from probing.report.sheet import DOUBTFUL, TIED, Cell, Sheet, Value

# In points. ACL's page is 455 wide, with columns of 219, and few styles are narrower.
PAGE, COLUMN, GAP = 450, 215, 8
NARROWEST, WIDEST = 62, 260  # of a column of words
MOST_LINES = 56  # of one float
_SYMBOLS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    # At the start of a row, these would be read as arguments of the \\ before them.
    **{"[": "{[}", "]": "{]}", "*": "{*}"},
    # These would be curled.
    **{'"': r"\texttt{\char34}", "`": r"\`{}"},
    **{"“": "``", "”": "''", "\u2018": "`{}", "\u2019": "{'}", "\u2013": "--{}", "—": "---{}"},
    **{
        DOUBTFUL: r"$\dagger$",
        TIED: r"$\ddagger$",
        "∞": r"$\infty$",
        "ß": r"\ss{}",
        "\u0131": r"\i{}",
    },
    **{"æ": r"\ae{}", "œ": r"\oe{}", "ø": r"\o{}", "ł": r"\l{}", "¿": "?`", "¡": "!`"},
    **{"Æ": r"\AE{}", "Œ": r"\OE{}", "Ø": r"\O{}", "Ł": r"\L{}"},
}
_WIDTHS = (
    *(("il.,:;!'[]", 2.4), (" -fj", 2.9), ("rst()I", 3.4), ("cez", 3.8)),
    *(("ago0123456789", 4.3), ("bdhknpquvxy_", 4.8), ("MW%@&#—ÆŒ", 8.8)),
)
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def table(sheet: Sheet, name: str) -> str:
    gain = GAIN if re.search(NAMES_GAIN, " ".join(sheet.header)) else ""  # there is no glossary
    caption = " ".join(filter(None, [sheet.caption, gain, *sheet.notes, sheet.remark]))
    sheet = sheet.only([at for at, own in enumerate(sheet.header) if own not in sheet.page_only])
    floats = []
    for at, (part, widths, stacked) in enumerate(_parts(sheet)):
        wide = sum(widths) + GAP * len(widths) > COLUMN
        aligns = "".join("r" if part.is_numeric(column) else "l" for column in range(len(widths)))
        body = [
            r"\fontsize{8}{9.6}\selectfont\setlength{\tabcolsep}{4pt}",
            rf"\begin{{tabular}}{{@{{}}{aligns}@{{}}}}",
            r"\toprule",
            _row(part.header, widths, aligns, stacked, "b"),
            r"\midrule",
            *(_row(row, widths, aligns, stacked, "t") for row in part.rows),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        label = f"tab:{name}_{at + 1}" if at else f"tab:{name}"
        continued = "Continued. " if at else ""
        floats.append(_float("table", wide, body, continued + caption, label))
    return "\n".join(floats)


def figure(chart: Chart, name: str) -> str:
    body = [
        rf"\includegraphics[width=\linewidth,height=.8\textheight,keepaspectratio]{{figures/{name}.pdf}}"
    ]
    caption = " ".join(filter(None, [chart.caption, *chart.notes, chart.remark]))
    return _float("figure", len(chart.panels) > 1, body, caption, f"fig:{name}")


def escape(text: str, widest: float = NARROWEST) -> str:
    """Return the text as LaTeX. Words wider than `widest` may break: TeX cannot hyphenate names."""
    words = visible(" ".join(unicodedata.normalize("NFC", text).split())).split(" ")
    return " ".join(r"\allowbreak{}".join(map(_letters, _pieces(word, widest))) for word in words)


def _float(kind: str, wide: bool, body: Sequence[str], caption: str, label: str) -> str:
    kind = f"{kind}*" if wide else kind
    caption = escape(caption, COLUMN / 2)
    closing = [rf"\caption{{{caption}}}", rf"\label{{{label}}}", rf"\end{{{kind}}}", ""]
    return "\n".join([rf"\begin{{{kind}}}[tp]", r"\centering", *body, *closing])


def _parts(sheet: Sheet) -> Iterator[tuple[Sheet, list[float], bool]]:
    """Yield parts of the sheet that fit a page, with column widths and whether intervals stack."""
    count = len(sheet.header)
    for stacked, limit in (
        (s, w) for s in (False, True) for w in (WIDEST, 150, 110, 80, NARROWEST)
    ):
        widths = [_column_width(sheet, at, limit, stacked=stacked) for at in range(count)]
        if sum(widths) + GAP * (count - 1) <= PAGE and (stacked or limit > 80):
            break
    else:
        labels = min(sheet.labels, 3)
        if count > labels + 1:
            middle = (labels + count + 1) // 2
            for kept in range(labels, middle), range(middle, count):
                yield from _parts(sheet.only([*range(labels), *kept]))
            return
    rows, lines, value_lines = list[Sequence[Cell]](), 0.0, 2 if stacked else 1
    for row in sheet.rows:
        tall = max(
            value_lines if isinstance(cell, Value) else _width(cell) * 1.2 // (1.2 * width + 1) + 1
            for cell, width in zip(row, widths, strict=True)
        )
        if rows and lines + tall > MOST_LINES:
            yield replace(sheet, rows=rows), widths, stacked
            rows, lines = [], 0
        rows, lines = [*rows, row], lines + tall
    yield replace(sheet, rows=rows), widths, stacked


def _column_width(sheet: Sheet, at: int, limit: float, *, stacked: bool) -> float:
    """Return a column's width. Its heading wraps to its cells, or to its own longest word."""
    heading, needed = sheet.header[at], [0.0]
    for cell in (row[at] for row in sheet.rows):
        if isinstance(cell, str):
            needed.append(min(_width(cell), limit))
        else:
            parts = (
                _width(cell.figure + cell.mark) * (1.15 if cell.best else 1),
                _width(cell.interval),
            )
            needed.append(max(parts) if stacked else sum(parts) + 3)
    longest = max(map(_width, heading.split()), default=0)
    return max(*needed, min(longest, NARROWEST), min(_width(heading) / 3, limit))


def _row(
    cells: Sequence[Cell], widths: Sequence[float], aligns: str, stacked: bool, at: str
) -> str:
    def shown(cell: Cell, width: float, align: str) -> str:
        if isinstance(cell, Value):
            return _value(cell, stacked)
        if _width(cell) <= width:
            return escape(cell, width)
        ragged = r"\raggedleft" if align == "r" else r"\raggedright"
        return rf"\parbox[{at}]{{{width + 0.2:.1f}pt}}{{{ragged}\strut {escape(cell)}\strut}}"

    return " & ".join(map(shown, cells, widths, aligns)) + r" \\"


def _value(cell: Value, stacked: bool) -> str:
    def signed(text: str) -> str:
        return re.sub(r"-(?=\w)", "$-$", text)

    shown = rf"\textbf{{{signed(cell.figure)}}}" if cell.best else signed(cell.figure)
    if cell.mark:
        shown += f"$^{{{escape(cell.mark).strip('$')}}}$"
    if not cell.interval:
        return shown
    interval = f"{{{signed(cell.interval)}}}"
    if stacked:
        return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{shown}\\{interval}\end{{tabular}}"
    return f"{shown} {interval}"


def _pieces(word: str, widest: float) -> Iterator[str]:
    """Cut a long word after each hyphen or the like, into pieces no wider than `widest`."""
    piece, joints = "", "-_/" if _width(word) > widest else ""
    for character in word:
        if piece and (piece[-1] in joints or _width(piece + character) > widest):
            yield piece
            piece = ""
        piece += character
    yield piece


def _letters(piece: str) -> str:
    """Escape each character, and part the pairs that TeX would join, such as two hyphens."""
    parts = re.split(r"(?<=[-,'!?])(?=[-,'“\u2013—\u2018\u2019”])", piece)
    return "{}".join("".join(map(_character, part)) for part in parts)


def _character(character: str) -> str:
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[0].isalpha() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"(U+{ord(character):04X})"  # pdfLaTeX stops at most other scripts


def _width(text: str) -> float:
    """Return a bound on the text's width in points, in 8 pt Computer Modern or narrower Times."""

    def of(character: str) -> float:
        if _character(character).startswith("(U+"):
            return 42
        return next((points for letters, points in _WIDTHS if character in letters), 7.1)

    wider = 3.8 * len(re.findall(r"-(?=\d)", text)) + 1.2 * len(re.findall(r"[.:!?]\S* ", text))
    return sum(map(of, visible(text))) + wider  # for minus signs, and the space after a sentence
