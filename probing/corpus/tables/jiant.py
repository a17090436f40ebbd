"""jiant's edge-probing JSON Lines, as a table with one row for each target."""

import re
from pathlib import Path
from typing import Any

from probing.corpus.tables.raw_table import RawTable, Wanted, read_table
from probing.corpus.tables.table_input import TableFile
from probing.corpus.treebanks.split_files import find_splits
from probing.errors import InputError

TEXT, LABEL, SPANS, SPLIT = "text", "label", "spans", "split"


def read_edges(path: Path) -> RawTable:
    """Read a file, or a folder with one for each split. Words are separated by white space."""
    found = find_splits(path, (".json", ".jsonl"))
    lines: list[int] = []
    columns: dict[str, list[Any]] = {TEXT: [], LABEL: [], SPANS: [], SPLIT: []}
    for split, file in ((split, file) for split, files in found.items() for file in files):
        sheet = read_table(TableFile(file), Wanted([TEXT, "targets"]))
        for row, (text, targets) in enumerate(
            zip(*map(sheet.column, (TEXT, "targets")), strict=True)
        ):
            words = [each.span() for each in re.finditer(r"\S+", str(text or ""))]
            try:
                rows = [_row(target, words) for target in _listed(targets)]
            except InputError as error:
                raise sheet.error(row, str(error)) from None
            for label, offsets in rows:
                lines.append(sheet.lines[row])
                for column, cell in zip(
                    columns.values(), (text, label, offsets, split), strict=True
                ):
                    column.append(cell)
    return RawTable(TableFile(path), lines, columns, split=SPLIT if len(found) > 1 else None)


def _listed(targets: Any) -> list[dict[str, Any]]:
    targets = [] if targets is None else targets
    if not isinstance(targets, list) or not all(isinstance(each, dict) for each in targets):
        raise InputError("targets must be a list of objects, each with a span1 and a label")
    return targets


def _row(target: dict[str, Any], words: list[tuple[int, int]]) -> tuple[Any, list[int]]:
    offsets = []
    for name in ["span1"] if target.get("span2") is None else ["span1", "span2"]:
        match target.get(name):
            case [int(start), int(stop)] if 0 <= start < stop <= len(words):
                offsets += [words[start][0], words[stop - 1][1]]
            case [int(), int()] as other:
                raise InputError(f"{name} is {other!r:.40}, but the text has {len(words)} words")
            case other:
                raise InputError(f"{name} is {other!r:.40}, not two whole numbers such as [0, 2]")
    match target.get(LABEL):
        case [label] | (str() | int() | float() | None as label) | ([*_] as label):
            return label, offsets
        case other:
            raise InputError(f"a target's label is {other!r:.60}, not a name or a list of them")
