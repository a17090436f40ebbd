"""What a page is made of. `page` numbers the tables and figures, and gives each its files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from probing.report.chart import Chart
from probing.report.sheet import Sheet

DECODABLE_ONLY = "A probe shows what is decodable, not what the model uses."
OPEN = 2  # of more folds than this side by side, only the first starts open


@dataclass(frozen=True)
class Advice:
    text: str
    command: str


@dataclass(frozen=True)
class Listing:
    """A table too long to read, which the page sorts and filters."""

    sheet: Sheet
    file: str  # the CSV file that has its rows in full


@dataclass(frozen=True)
class Fold:
    summary: str
    blocks: Sequence["Block"]
    open: bool = False


@dataclass(frozen=True)
class ShadedText:
    heading: str
    pieces: Sequence[str]
    scores: Sequence[float]
    shades: Sequence[float]  # from 0 to 1
    alarm: int | None = None  # the piece to mark
    lead: str = ""  # what comes before the pieces, and has no score


@dataclass(frozen=True)
class Shaded:
    """Texts with each token shaded by its score."""

    texts: Sequence[ShadedText]
    caption: str


# A string is a paragraph of plain text.
Block = str | Sheet | Chart | Advice | Listing | Shaded | Fold


@dataclass(frozen=True)
class Section:
    """The part of a page on one question. If it has nothing but its `intro`, it is left out."""

    name: str  # in the navigation
    question: str
    intro: str
    blocks: Sequence[Block]
    takeaway: str = ""  # a sentence for the first screen
    leads: bool = False  # it is what the run was about, and so comes first


@dataclass(frozen=True)
class Answer:
    """The first screen of a page."""

    verdict: str
    findings: Sequence[str]
    table: Sheet
    chart: Chart | None
    warnings: Sequence[str]
    small_print: str = ""
    flag: str = ""  # stands above the verdict
    limit: str = DECODABLE_ONLY


@dataclass(frozen=True)
class Document:
    answer: Answer
    sections: Sequence[Section]


def folds(parts: Mapping[str, Sequence[Block]]) -> list[Block]:
    """Return a fold for each part, such as each data set's. A single part needs none."""
    filled = {summary: own for summary, blocks in parts.items() if (own := pruned(blocks))}
    if len(filled) == 1:
        return next(iter(filled.values()))
    return [
        Fold(summary, blocks, open=at == 0 or len(filled) <= OPEN)
        for at, (summary, blocks) in enumerate(filled.items())
    ]


def pruned(blocks: Iterable[Block]) -> list[Block]:
    """Return the blocks that have something to show."""
    kept: list[Block] = []
    for block in blocks:
        if isinstance(block, Fold):
            if inner := pruned(block.blocks):
                kept.append(Fold(block.summary, inner, block.open))
        elif isinstance(block, Sheet | Listing):
            if (block.sheet if isinstance(block, Listing) else block).rows:
                kept.append(block)
        elif block.panels if isinstance(block, Chart) else block:
            kept.append(block)
    return kept


def unfolded(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from unfolded(block.blocks) if isinstance(block, Fold) else [block]
