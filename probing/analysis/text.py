"""Numbers and tables as plain text."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan

from probing.analysis.intervals import Estimate

BLANK = "-"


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
