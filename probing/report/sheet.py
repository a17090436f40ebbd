"""A table as people read it: in the terminal, on the page, in LaTeX or as CSV."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import isnan, nan
from typing import Any, Self

import pandas as pd

from probing.findings.intervals import Estimate
from probing.findings.names import NO_TITLE
from probing.findings.text import BLANK, capital, columns_taken, number
from probing.printable import visible

INFLATED, DOUBTFUL, TIED = "*", "†", "‡"
NOTES = {
    INFLATED: "Inflated: its control does worse than guessing from the prior.",
    DOUBTFUL: "From too few settings or training runs to mean much.",
    TIED: "Cannot be told from the best.",
}
# Spreadsheets skip leading space, and some take the full-width signs for the usual ones.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


@dataclass(frozen=True)
class Value:
    """A number in a table, with its 95% interval if it has one."""

    value: float
    low: float = nan
    high: float = nan
    mark: str = ""  # a key of NOTES
    digits: int = 3
    best: bool = False

    @classmethod
    def of(cls, found: Estimate, mark: str = "", digits: int = 3, *, best: bool = False) -> Self:
        return cls(found.value, found.low, found.high, mark, digits, best)

    @property
    def figure(self) -> str:
        return number(self.value, self.digits)

    @property
    def interval(self) -> str:
        ends = (number(end, self.digits) for end in (self.low, self.high))
        return "" if isnan(self.low) else f"[{', '.join(ends)}]"

    def __str__(self) -> str:
        return f"{self.figure} {self.interval}".rstrip() + self.mark


Cell = str | Value


@dataclass(frozen=True)
class Sheet:
    """A table whose first `labels` columns say what a row is about."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    labels: int = 1
    caption: str = ""
    name: str = ""  # of its files, and its LaTeX label
    remark: str = ""  # what the page says once, and a table that leaves the page must say itself
    page_only: Sequence[str] = ()  # columns that refer to the page, and so stay out of a paper

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, Cell]], labels: int, caption: str, name: str) -> Self:
        """Build a sheet from rows by column name. A cell that a row lacks is blank."""
        header = list(dict.fromkeys(column for row in rows for column in row))
        cells = [[row.get(column, BLANK) for column in header] for row in rows]
        return cls(header, cells, labels, caption, name)

    @property
    def columns(self) -> list[Sequence[Cell]]:
        return [[row[at] for row in self.rows] for at in range(len(self.header))]

    @property
    def notes(self) -> list[str]:
        """The notes that explain the marks in the sheet's cells."""
        marks = {cell.mark for row in self.rows for cell in row if isinstance(cell, Value)}
        return [f"{mark} {note}" for mark, note in NOTES.items() if mark in marks]

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], Value) for row in self.rows)

    def only(self, kept: Sequence[int]) -> Self:
        return replace(
            self,
            header=[self.header[at] for at in kept],
            rows=[[row[at] for at in kept] for row in self.rows],
            labels=sum(at < self.labels for at in kept),
        )

    def trimmed(self) -> Self:
        """Return the sheet without empty columns, or without rows if only labels are left."""
        filled = [any(str(cell) not in ("", BLANK) for cell in own) for own in self.columns]
        if not any(filled[self.labels :]):
            return replace(self, rows=[])
        return self.only([at for at, kept in enumerate(filled) if kept])

    def compact(self) -> Self:
        """Return the trimmed sheet, with labels that all rows share in the caption. One stays."""
        sheet = self.trimmed()
        same = [at for at, own in enumerate(sheet.columns[: sheet.labels]) if len(set(own)) == 1]
        if not (same := same[: sheet.labels - 1]):
            return sheet
        named = (at for at in same if sheet.rows[0][at] != NO_TITLE)
        shared = (f"{capital(sheet.header[at])}: {sheet.rows[0][at]}." for at in named)
        rest = sheet.only([at for at in range(len(sheet.header)) if at not in same])
        return replace(rest, caption=" ".join([sheet.caption, *shared]).strip())

    def __str__(self) -> str:
        lines = [[visible(str(cell)) for cell in line] for line in (self.header, *self.rows)]
        for at in range(len(self.header)):
            width, right = max(columns_taken(line[at]) for line in lines), self.is_numeric(at)
            for line in lines:
                gap = " " * (width - columns_taken(line[at]))
                line[at] = gap + line[at] if right else line[at] + gap
        return "\n".join([*("  ".join(line).rstrip() for line in lines), *self.notes])


def to_csv(table: pd.DataFrame) -> str:
    """Return the table as CSV. Text that a spreadsheet would run gets a leading apostrophe."""
    table = table.copy()
    for at, kind in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(kind):
            cells = table.iloc[:, at].tolist()
            if safe := {text: f"'{text}" for text in _texts(cells) if _FORMULA.match(text)}:
                own = [safe.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]
                table.isetitem(at, pd.array(own, dtype=object))
    header = [f"'{name}" if _FORMULA.match(name) else name for name in map(str, table.columns)]
    options: dict[str, Any] = {"index": False, "header": header, "float_format": "%.12g"}
    text: str = table.to_csv(**options, lineterminator="\n")
    # The csv module quotes a cell with a carriage return only if lines end in one.
    return table.to_csv(**options, lineterminator="\r\n") if "\r" in text else text


def csv_bytes(table: pd.DataFrame) -> bytes:
    return to_csv(table).encode(errors="backslashreplace")  # for a name that was not UTF-8


def as_frame(sheet: Sheet) -> pd.DataFrame:
    """Return the sheet unrounded, with each number's interval and mark in columns beside it."""
    found: list[pd.Series[Any]] = []
    for at, (name, cells) in enumerate(zip(sheet.header, sheet.columns, strict=True)):
        if not sheet.is_numeric(at):
            found.append(pd.Series(cells, name=name, dtype=object))
            continue
        for field in ("value", "low", "high", "mark"):
            own = [getattr(cell, field) if isinstance(cell, Value) else None for cell in cells]
            column = pd.Series(own, name=name if field == "value" else f"{name} {field}")
            if field == "value" or (column.notna() & (column != "")).any():
                found.append(column)
    return pd.concat(found, axis=1) if found else pd.DataFrame()


def _texts(cells: Sequence[object]) -> set[str]:
    return {cell for cell in cells if isinstance(cell, str)}
