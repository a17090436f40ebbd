"""What a table's cells mean: texts, labels, groups and splits."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probing.corpus import edges
from probing.corpus.chats import Chat, is_chat
from probing.corpus.span_rows import with_spans
from probing.corpus.spans import marks_in
from probing.corpus.split_names import split_names
from probing.corpus.table_file import RawTable, read_sheet
from probing.errors import InputError

_GAPS = {"na", "n/a", "#n/a", "nan", "null", "none"}  # among numbers; elsewhere they are text
_SHEET_ERRORS = {"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True, eq=False)
class TextTable:
    texts: list[str]
    labels: Any  # a Series, or a DataFrame of several numeric columns
    groups: list[str | None] | None
    splits: list[Any] | None


def read_text_table(
    path: Path, text: str, labels: Sequence[str], group: str | None, split: str | None,
    *, optional: bool = False, spans: Sequence[str] = (),
) -> TextTable:  # fmt: skip
    """With `optional`, the table may lack the columns of groups and splits."""
    needed = [text, *labels, *filter(None, [] if optional else [group, split])]
    sheet = read_sheet(path, [*needed, *([] if marks_in(spans) else spans)])
    split = split or ("split" if sheet.headerless else None)
    return _table(sheet, text, labels, group, split, spans)


def read_edge_table(path: Path) -> TextTable:
    sheet = edges.read_edges(path)
    split = edges.SPLIT if edges.SPLIT in sheet.names else None
    return _table(sheet, edges.TEXT, [edges.LABEL], None, split, [edges.SPANS])


def _table(
    sheet: RawTable, text: str, labels: Sequence[str], group: str | None, split: str | None,
    spans: Sequence[str],
) -> TextTable:  # fmt: skip
    columns = {name: _labels(sheet, name) for name in labels}
    texts = sheet.column(text)
    for row, cell in enumerate(texts):
        if cell is None and all(column[row] is not None for column in columns.values()):
            raise sheet.error(row, f"the column {text!r} is empty; fill it in, or remove the row")
    if _ends_in_a_total(texts, columns[labels[0]]):
        raise sheet.error(len(texts) - 1, "this row is the total of those above; remove it")
    frame = pd.DataFrame(columns, dtype=object)
    texts = [_text(sheet, row, cell) for row, cell in enumerate(texts)]
    return TextTable(
        texts=_with_spans(sheet, texts, spans) if spans else texts,
        labels=frame if len(labels) > 1 else frame[labels[0]],
        groups=_words(sheet.column(group)) if group in sheet.names and group else None,
        splits=split_names(sheet.column(split), split) if split in sheet.names and split else None,
    )


def _with_spans(sheet: RawTable, texts: list[str], spans: Sequence[str]) -> list[str]:
    if marks_in(spans):
        return with_spans(texts, spans, sheet.error)
    offsets = [list(row) for row in zip(*map(sheet.column, spans), strict=True)]
    found = with_spans(texts, offsets, sheet.error)
    if sheet.joins_line_ends and len(spans) % 3:  # else each span's own text was checked
        for row, each in enumerate(found):
            if each and "\n" in each.text[: max(end for _, end in each.spans)]:
                raise sheet.error(
                    row,
                    "this text has a line break, and the file ends its lines in CR LF, so the "
                    "offsets may count that as one character or as two. Use JSON Lines, or name a "
                    "column with each span's text too",
                )
    return found


def _text(sheet: RawTable, row: int, cell: Any) -> str:
    if not is_chat(cell):
        return "" if cell is None else str(cell)
    try:
        return Chat.of(cell, "this chat")
    except InputError as error:
        raise sheet.error(row, str(error)) from None


def _ends_in_a_total(texts: Sequence[Any], labels: Sequence[Any]) -> bool:
    named = len(texts) > 2 and re.fullmatch(
        r"(grand )?(total|sum)s?:?", str(texts[-1]).strip(), re.I
    )
    numbers = [label for label in labels if isinstance(label, int | float)]
    return bool(named and numbers and math.isclose(sum(numbers[:-1]), numbers[-1], rel_tol=1e-3))


def _words(cells: Sequence[Any]) -> list[str | None]:
    return [None if cell is None else str(cell).strip() for cell in cells]


def _labels(sheet: RawTable, name: str) -> list[Any]:
    """Numbers if all are, so that 1, 1.0 and a spreadsheet's 1 are one label. Otherwise text."""
    if any(isinstance(cell, list | np.ndarray) for cell in sheet.column(name)):
        return [
            cell if cell is None else list(cell) if np.ndim(cell) else [cell]
            for cell in sheet.column(name)
        ]
    words = _words(sheet.column(name))
    given = {word for word in words if word}
    for row, word in enumerate(words):
        if word in _SHEET_ERRORS:
            raise sheet.error(
                row, f"{name} is a formula's error, {word}; correct it, or empty the cell"
            )
    if {word.lower() for word in given} <= {"true", "false"}:
        return [word and word.lower() == "true" for word in words]
    numerals = {word for word in given if word.lower() not in _GAPS}
    odd = {word for word in numerals if not _NUMBER.fullmatch(word)}
    if odd and len(odd) < len(numerals) and any(re.search("[.,]", w) for w in numerals - odd):
        row = next(row for row, word in enumerate(words) if word in odd)
        if len(numerals) > len(words) / 2:  # too many for classes
            raise sheet.error(
                row, f"{name} is {words[row]!r} among numbers; write it as a plain one"
            )
    if odd or len(numerals) < 2:
        return list(words)
    commas = {word for word in numerals if "," in word}
    if commas and (all(map(_THOUSANDS.fullmatch, commas)) or any("." in w for w in numerals)):
        row = next(row for row, word in enumerate(words) if word in commas)
        raise sheet.error(
            row,
            f"the comma in {name} {words[row]!r} may mark thousands or decimals. Write numbers "
            "with a decimal point and no separator",
        )
    values = {word: _number(word) for word in numerals}
    return [values.get(word or "") for word in words]


def _number(word: str) -> int | float:
    if word.lstrip("+-").isdigit():
        return int(word)
    value = float(word.replace(",", "."))
    return int(value) if value.is_integer() else value
