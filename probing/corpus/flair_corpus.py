"""Reading any Flair corpus, named by `corpus._target_`."""

import logging
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from probing.corpus.conllu import check_conllu
from probing.corpus.corpus import MAX_SENTENCE_WORDS, WORD, Sentence, Splits
from probing.corpus.flair_import import import_flair
from probing.corpus.settings import CorpusSpec
from probing.corpus.text import TextFile
from probing.errors import InputError
from probing.spec import SPLITS

_OUTSIDE = "O"  # Flair stores no label for a word that has this one

log = logging.getLogger(__name__)


def read_flair_corpus(spec: CorpusSpec) -> Splits:
    """The splits that the corpus really has."""
    corpus = _build(spec)
    splits = {split: list(_read(getattr(corpus, split))) for split in SPLITS}
    sentences = [sentence for part in splits.values() for sentence in part]
    names = {name for sentence in sentences for name in sentence}
    for sentence in sentences:
        for name in sorted(names - sentence.keys()):
            sentence[name] = [_OUTSIDE] * len(sentence[WORD])
    return {split: part for split, part in splits.items() if part}


def _build(spec: CorpusSpec) -> Any:
    corpus_class = import_flair().data.Corpus
    try:
        factory = pkgutil.resolve_name(str(spec.factory))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import corpus._target_={spec.factory}: {error}") from None
    initialise = corpus_class.__init__

    # Flair fills a missing split at random, and many of its classes cannot be told not to.
    def initialise_as_given(self: Any, *splits: Any, **options: Any) -> None:
        initialise(self, *splits, **options | {"sample_missing_splits": False})

    try:
        with patch.object(corpus_class, "__init__", initialise_as_given):
            corpus = factory(**spec.arguments)
    except Exception as error:  # the code is the user's choice, and may raise anything
        raise InputError(
            f"corpus._target_={spec.factory} failed with the arguments {spec.arguments}: "
            f"{type(error).__name__}: {error}"
        ) from error
    if not isinstance(corpus, corpus_class):
        raise InputError(
            f"corpus._target_={spec.factory} gave a {type(corpus).__name__}, not a Flair Corpus"
        )
    return corpus


def _read(dataset: Any) -> Iterator[Sentence]:
    from flair.datasets import ColumnDataset, UniversalDependenciesDataset

    if dataset is None:
        return
    if hasattr(dataset, "datasets"):  # a concatenation
        for part in dataset.datasets:
            yield from _read(part)
    elif isinstance(dataset, UniversalDependenciesDataset):
        yield from _read_treebank(dataset)
    else:
        if isinstance(dataset, ColumnDataset):
            _refuse_lost_words(dataset)
        for index in range(len(dataset)):
            sentence = dataset[index]
            if len(sentence) and sentence[0].text != "-DOCSTART-":
                yield _columns(sentence)


def _read_treebank(dataset: Any) -> list[Sentence]:
    """Checked from the file, since Flair skips malformed lines and can double sentences."""
    if not dataset.split_multiwords:
        raise InputError("examples are syntactic words; remove corpus.split_multiwords=false")
    path = Path(dataset.path_to_conll_file)
    if len(parts := sorted(path.parent.glob("*train*.conllu"))) > 1 and path in parts:
        log.warning("Flair took only %s as train; lang.path with corpus=ud reads all parts", path)
    return check_conllu(TextFile.read(path))


def _refuse_lost_words(dataset: Any) -> None:
    """Flair keeps a byte-order mark in the first word, and can take the word # for a comment."""
    file = TextFile.read(Path(dataset.path_to_column_file))
    lines = file.content.decode(dataset.encoding).split("\n")
    if lines[0].startswith("\ufeff"):
        raise file.error(1, "Flair misreads a byte-order mark; set +corpus.encoding=utf-8-sig")
    in_sentence = False
    for number, line in enumerate(lines, start=1):
        if not (dataset.comment_symbol and line.startswith(dataset.comment_symbol)):
            in_sentence = bool(line.strip())
        elif in_sentence:
            raise file.error(
                number,
                f"Flair would drop {line.strip()!r} as a comment, though it is inside a sentence; "
                "set +corpus.comment_symbol=null, or use corpus=columns",
            )


def _columns(sentence: Any) -> Sentence:
    """A column for each type of label on words or spans. Spans become B- and I- tags."""
    from flair.data import Span, Token

    words = [token.text for token in sentence]
    if len(words) > MAX_SENTENCE_WORDS:
        raise InputError(
            f"the sentence that starts {words[:8]} has {len(words):,} words, "
            f"and the limit is {MAX_SENTENCE_WORDS:,}"
        )
    tags: dict[str, list[set[str]]] = {}
    for name in sentence.annotation_layers:
        for label in sentence.get_labels(name):
            point = label.data_point
            if isinstance(point, Token):
                marks = {point.idx: label.value}
            elif isinstance(point, Span):
                marks = {token.idx: f"I-{label.value}" for token in point.tokens}
                marks[point.tokens[0].idx] = f"B-{label.value}"
            else:
                continue
            column = tags.setdefault(name, [set() for _ in words])
            for position, tag in marks.items():
                column[position - 1].add(tag)
    return {
        name: ["|".join(sorted(cell)) or _OUTSIDE for cell in column]
        for name, column in tags.items()
    } | {WORD: words}
