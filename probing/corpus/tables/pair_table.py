"""Reading a table's cells as minimal pairs, or as questions with several answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from probing.corpus.chats import is_chat
from probing.corpus.pairs import Items, by_correct
from probing.corpus.tables.raw_table import RawTable, Wanted, read_table
from probing.corpus.tables.table_input import TableFile
from probing.corpus.tables.text_table import groups_in, splits_in, texts_of
from probing.errors import InputError


@dataclass(frozen=True, eq=False)
class PairTable:
    good: list[Any]
    bad: list[list[Any]]
    prompts: list[str] | None
    items: Items
    groups: list[str | None] | None
    splits: list[Any] | None
    others: dict[str, list[str | None]]


@dataclass(frozen=True)
class PairColumns:
    """The role of each column of a table of pairs."""

    texts: Sequence[str]  # the good one and then the bad ones; or with `correct`, all choices
    prompt: str | None = None
    group: str | None = None
    split: str | None = None
    correct: str | None = None
    others: Sequence[str] = ()  # whose values are read as names

    def read(self, file: TableFile) -> PairTable:
        if len(self.texts) < 2 and not self.correct:
            raise InputError("a pair needs two different columns: the good text's, then the bad's")
        named = [*self.texts, self.prompt, self.group, self.split, self.correct, *self.others]
        table = read_table(file, Wanted([*dict.fromkeys(filter(None, named))], labelled=False))
        rows = [
            [t for cell in row for t in cell]
            for row in zip(*(_choices(table, n) for n in self.texts), strict=True)
        ]
        prompts = texts_of(table, self.prompt) if self.prompt else None
        try:
            good, bad = [row[0] for row in rows], [row[1:] for row in rows]
            if self.correct:
                good, bad = by_correct(rows, table.column(self.correct))
            items = Items.of_texts(good, bad, prompts)
        except InputError as error:  # which names a row, where a file has lines
            row, cause = re.findall(r"(?s)row (\d+): (.*)", str(error))[0]
            raise table.error(int(row), cause) from None
        return PairTable(
            good, bad, prompts, items, groups_in(table, self.group) if self.group else None,
            splits_in(table, self.split) if self.split else None,
            {name: groups_in(table, name) for name in self.others},
        )  # fmt: skip


def _choices(table: RawTable, name: str) -> list[list[str]]:
    """Return each row's text in a list, or the texts of the list that its cell holds."""
    cells = table.column(name)
    by_row = [
        cell if cell and isinstance(cell, list) and not is_chat(cell) else [cell] for cell in cells
    ]
    lines = [line for line, own in zip(table.lines, by_row, strict=True) for _ in own]
    flat = replace(table, lines=lines, columns={name: [cell for own in by_row for cell in own]})
    texts = iter(texts_of(flat, name))
    return [[next(texts) for _ in own] for own in by_row]
