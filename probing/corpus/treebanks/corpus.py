"""A corpus in memory, whatever it was read from."""

import sys
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import cast

from probing.core.spec import SPLITS, Split, digest
from probing.corpus.written import Written, by_script, from_surfaces

WORD = "word"  # the column of forms
SURFACE = "as written"  # no column: each word's characters in the text, and any space after them
OPENS = "opens a document"  # no column: the document's ID or "", until the splits are made
MISSING = "_"
DOCUMENT_START = "-DOCSTART-"  # a marker in column files, not a word
MAX_SENTENCE_WORDS = 5_000  # a longer one is a file that lacks its blank lines

Sentence = dict[str, list[str]]  # each column's values, one a word
Splits = dict[Split, list[Sentence]]


@dataclass(frozen=True, eq=False)
class Corpus:
    """Sentences and their annotation, in the order train, dev, test."""

    name: str
    kind: str
    code: str | None  # of the language
    words: tuple[tuple[str, ...], ...] = field(repr=False)
    sizes: tuple[int, ...]  # sentences in each split
    columns: Mapping[str, tuple[str, ...]] = field(repr=False)  # one value a word
    labeller: str = ""  # the model that made the annotation, if one did
    split_seed: int | None = None  # set if we made a split ourselves
    surfaces: tuple[tuple[str, ...], ...] | None = field(default=None, repr=False)  # if recorded
    of_spans: bool = False  # its words are spans, and each sentence is `Written`
    files: tuple[Path, ...] = ()  # that it was read from, if known

    @cached_property
    def written(self) -> tuple[Written, ...]:
        """Return the sentences with their spacing."""
        if self.of_spans:
            return cast(tuple[Written, ...], self.words)
        if self.surfaces is None:
            return tuple(map(by_script, self.words))
        return tuple(map(from_surfaces, self.words, self.surfaces))

    @cached_property
    def spacing_digest(self) -> str:
        return digest([(each.text, each.spans) for each in self.written])

    @cached_property
    def words_digest(self) -> str:
        return self.spacing_digest if self.of_spans else digest(self.words)

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """Return the number of each sentence's first word, and then the count of all words."""
        return tuple(accumulate(map(len, self.words), initial=0))

    def span(self, split: Split) -> slice:
        """Return the split's run of word numbers."""
        index = SPLITS.index(split)
        first = sum(self.sizes[:index])
        return slice(self.starts[first], self.starts[first + self.sizes[index]])

    def where(self, sentence: int) -> str:
        """Name a sentence for a message."""
        starts = list(accumulate(self.sizes, initial=0))
        split = bisect_right(starts, sentence) - 1
        return f"sentence {sentence - starts[split] + 1} of {self.name} {SPLITS[split]}"


def join_columns(sentences: list[Sentence]) -> dict[str, tuple[str, ...]]:
    """Return each column of annotation, joined through all the sentences."""
    return {
        name: tuple(sys.intern(value) for sentence in sentences for value in sentence[name])
        for name in sentences[0]
        if name not in (WORD, SURFACE)
    }
