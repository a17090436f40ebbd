"""Entities from BIO, BIOES or IOB1 tags, as a corpus whose words are those spans."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from probing.corpus.treebanks.corpus import MISSING, Corpus
from probing.corpus.written import Written
from probing.errors import InputError

# L and U are BILOU's names for E and S, and M is BMES's for I.
_TAG = re.compile(r"(?P<place>[BIMELSU])[-_](?P<kind>.+)")
_OPENS, _CLOSES = "BSU", "ELSU"


def decode(tags: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Yield each entity's first word, the word after its last, and its kind.

    As in CoNLL's own scorer, an I- tag that continues nothing opens an entity. That reads IOB1.
    """
    start, kind = 0, None
    for at, tag in enumerate([*tags, "O"]):
        found = _TAG.fullmatch(tag)
        if not found and tag not in ("O", MISSING):
            raise InputError(f"{tag!r} is no tag such as O, B-PER or I-PER")
        if kind and (not found or found["place"] in _OPENS or found["kind"] != kind):
            yield start, at, kind
            kind = None
        if found and not kind:
            start, kind = at, found["kind"]
        if found and kind and found["place"] in _CLOSES:
            yield start, at + 1, kind
            kind = None


def entities_of(corpus: Corpus, column: str, tags: Sequence[str]) -> Corpus:
    """Return the corpus with its entities as words. A sentence without one stays, with no words."""
    sentences, kinds = [], []
    for at, (first, last) in enumerate(pairwise(accumulate(map(len, corpus.words), initial=0))):
        try:
            found = list(decode(tags[first:last]))
        except InputError as error:
            raise InputError(f"{corpus.where(at)}, column {column}: {error}") from None
        text, words = corpus.written[at].text, corpus.written[at].spans
        spans = [(words[start][0], words[stop - 1][1]) for start, stop, _ in found]
        sentences.append(Written.of((text[start:end] for start, end in spans), text, spans))
        kinds += [kind for *_, kind in found]
    return replace(corpus, words=tuple(sentences), columns={column: tuple(kinds)}, of_spans=True)
