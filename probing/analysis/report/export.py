"""Tables as CSV and LaTeX, in which a user's text stays text."""

import unicodedata
from collections.abc import Sequence

import pandas as pd

from probing.analysis.text import Sheet

_FORMULA = r"^(?=\s*[=+\-@]|[\t\r])"
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the \\ before them.
    "[": "{[}",
    "*": "{*}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def to_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        texts = pd.Series([t for t in table[name].unique() if isinstance(t, str)], dtype=object)
        if risky := {text: f"'{text}" for text in texts[texts.str.match(_FORMULA)]}:
            table[name] = table[name].replace(risky)
    return table.to_csv(index=False, float_format="%.12g", lineterminator="\n")


def to_latex(sheet: Sheet, remark: str = "") -> str:
    """A `table` for the booktabs and graphicx packages, shrunk if it is wider than the text."""

    def line(cells: Sequence[str], labels: int) -> str:
        escaped = [_escape(cell) for cell in cells]
        numbers = [cell if cell == "-" else cell.replace("-", "$-$") for cell in escaped[labels:]]
        return " & ".join(escaped[:labels] + numbers) + r" \\"

    columns, caption = len(sheet.header), _escape(f"{sheet.caption} {remark}")
    return "\n".join(
        [
            r"\begin{table*}[t]",
            r"\centering\small",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * sheet.labels}{'r' * (columns - sheet.labels)}}}",
            r"\toprule",
            line(sheet.header, columns),
            r"\midrule",
            *(line(row, sheet.labels) for row in sheet.rows),
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\caption{{{caption}}}",
            r"\end{table*}",
            "",
        ]
    )


def _escape(text: str) -> str:
    return "".join(map(_escape_character, " ".join(unicodedata.normalize("NFC", text).split())))


def _escape_character(character: str) -> str:
    if character.isascii() and character.isprintable():
        return _LATEX.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"(U+{ord(character):04X})"  # pdfLaTeX stops at most other scripts
