"""Tables as CSV, in which a user's text stays text."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from probing.report.sheet import Sheet, Value

# Spreadsheets skip leading space, and some take the full-width signs for the usual ones.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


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
