"""Making the splits that a corpus lacks, and cutting each to size."""

import logging
from collections.abc import Collection
from itertools import chain

from probing.core.spec import SPLITS, digest
from probing.corpus.treebanks.corpus import OPENS, Sentence, Splits
from probing.corpus.treebanks.settings import CorpusSpec
from probing.errors import InputError

_HELD_OUT = 0.1  # of the sentences that are divided, for each of dev and test

Unit = list[int]  # the numbers of sentences that go into one split

log = logging.getLogger(__name__)


def check_splits(present: Collection[str], spec: CorpusSpec, source: object) -> None:
    missing = [split for split in SPLITS if split not in present]
    if missing and not spec.split:
        raise InputError(
            f"{source} has no {' or '.join(missing)} split. Add what is missing, or set "
            "corpus.split=true for a seeded split"
        )
    if spec.split and not missing:
        raise InputError(
            f"corpus.split=true makes missing splits, but {source} has all three; remove it"
        )


def one_file(sentences: list[Sentence]) -> list[Sentence]:
    """Return a file's sentences. If it marks no document, each of them counts as one."""
    if any(OPENS in sentence for sentence in sentences):
        return sentences
    return [sentence | {OPENS: [""]} for sentence in sentences]


def select(splits: Splits, spec: CorpusSpec) -> Splits:
    """Return all three splits, with the first `max_sentences` of each."""
    if spec.split:
        splits = _complete(splits, spec)
    return {
        split: [
            {name: values for name, values in sentence.items() if name != OPENS}
            for sentence in splits[split][: spec.max_sentences]
        ]
        for split in SPLITS
    }


def _complete(splits: Splits, spec: CorpusSpec) -> Splits:
    """Draw the missing splits from train. With no train, divide everything afresh."""
    if "train" not in splits:
        splits = {"train": [*splits.get("dev", []), *splits.get("test", [])]}
    pool = splits["train"]
    missing = [split for split in SPLITS if split not in splits]
    if len(pool) <= len(missing):
        raise InputError(
            f"corpus.split=true cannot make {len(missing) + 1} splits of {len(pool)} sentence(s); "
            "is there a blank line after each sentence?"
        )
    units = _units(pool, len(missing) + 1, spec)
    # Ordered by hash, since a library's random stream may change between its versions.
    units.sort(key=lambda unit: digest([spec.split_seed, unit[0]]))
    size, drawn = max(1, round(_HELD_OUT * len(pool))), {}
    for number, split in enumerate(missing):
        drawn[split], units = _draw(units, size, spared=len(missing) - number)
    drawn["train"] = [*chain.from_iterable(units)]
    return splits | {split: [pool[i] for i in sorted(chosen)] for split, chosen in drawn.items()}


def _units(pool: list[Sentence], n_splits: int, spec: CorpusSpec) -> list[Unit]:
    """Return what is drawn: the documents, or else the sentences."""
    sentences = [[number] for number in range(len(pool))]
    if spec.split_documents or len(documents := _documents(pool)) == len(pool):
        return sentences
    if len(documents) == 1:  # so no label of a document could tell one sentence from another
        log.info("The corpus is one document, so its splits are drawn by sentence")
        return sentences
    if len(documents) < n_splits:
        raise InputError(
            f"corpus.split=true keeps each document whole, and cannot make {n_splits} splits of "
            f"{len(documents)} documents. Add documents or, if no label follows the document, set "
            "corpus.split_documents=true to draw single sentences"
        )
    log.info("The splits keep each of %d documents whole", len(documents))
    return documents


def _documents(pool: list[Sentence]) -> list[Unit]:
    """Return each document's sentences, up to the next mark. Documents with one ID are joined."""
    documents: dict[str | int, Unit] = {}
    name: str | int = 0
    for number, sentence in enumerate(pool):
        if OPENS in sentence:
            name = sentence[OPENS][0] or number
        documents.setdefault(name, []).append(number)
    return list(documents.values())


def _draw(units: list[Unit], size: int, spared: int) -> tuple[list[int], list[Unit]]:
    """Take each unit that brings the split nearer to `size` sentences, and leave `spared` or more.

    Returns the split's sentences, and the units that are left.
    """
    drawn: list[int] = []
    left: list[Unit] = []
    for number, unit in enumerate(units):
        others = len(left) + len(units) - number - 1
        if len(unit) < 2 * (size - len(drawn)) and others >= spared:
            drawn += unit
        else:
            left.append(unit)
    if not drawn:  # every document is far larger than the split should be
        left.remove(drawn := min(left, key=len))
    return drawn, left
