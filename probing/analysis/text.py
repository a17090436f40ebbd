"""Numbers and tables as plain text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any

from probing.analysis.intervals import Estimate

BLANK = "-"
NAMED = 5  # how many cases a sentence spells out
MARK = "*"
MARK_NOTE = "* Inflated: its control does worse than guessing from the prior."


@dataclass(frozen=True)
class Sheet:
    """A table that is ready to show. Its first `labels` columns are words; the rest are numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    caption: str = ""

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(len(line[column]) for line in lines) for column in range(len(self.header))]
        return "\n".join(
            "  ".join(
                cell.ljust(width) if column < self.labels else cell.rjust(width)
                for column, (cell, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for line in lines
        )


def number(value: float, digits: int = 3) -> str:
    return BLANK if isnan(value) else f"{value:z.{digits}f}"


def with_interval(estimate: Estimate, digits: int = 3) -> str:
    if isnan(estimate.low):
        return number(estimate.value, digits)
    value, low, high = (number(x, digits) for x in (estimate.value, estimate.low, estimate.high))
    return f"{value} [{low}, {high}]"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def values(found: Iterable[Any]) -> str:
    return ", ".join(map(str, sorted(set(found))))


def some(cases: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(cases))
    more = f"; and {len(distinct) - NAMED:,} more" if len(distinct) > NAMED else ""
    return "; ".join(distinct[:NAMED]) + more
