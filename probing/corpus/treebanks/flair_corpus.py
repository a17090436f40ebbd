"""Importing Flair, under transformers 5 too, and reading the corpus of `corpus._target_`."""

import importlib
import logging
import pkgutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

from probing.core.spec import SPLITS
from probing.corpus.treebanks.conllu import check_conllu
from probing.corpus.treebanks.corpus import (
    DOCUMENT_START,
    MAX_SENTENCE_WORDS,
    OPENS,
    WORD,
    Sentence,
    Splits,
)
from probing.corpus.treebanks.settings import CorpusSpec
from probing.corpus.treebanks.splitting import one_file
from probing.corpus.treebanks.text_file import TextFile, new_document, quote
from probing.errors import InputError

_OUTSIDE = "O"  # Flair stores no label for a word that has this one

log = logging.getLogger(__name__)
_REMOVED = "LayoutLMv2FeatureExtractor"


def read_flair_corpus(spec: CorpusSpec) -> Splits:
    """Return the splits that the Flair corpus really has."""
    corpus = _build(spec)
    splits = {split: list(_read(getattr(corpus, split))) for split in SPLITS}
    sentences = [sentence for part in splits.values() for sentence in part]
    names = {name for sentence in sentences for name in sentence} - {OPENS}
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
        yield from one_file(_read_treebank(dataset))
    else:
        if isinstance(dataset, ColumnDataset):
            _check_column_file(dataset)
        yield from one_file(list(_read_sentences(dataset)))


def _read_sentences(dataset: Any) -> Iterator[Sentence]:
    opening: Sentence = {}  # the mark for the next sentence, if a document starts with it
    for index in range(len(dataset)):
        sentence = dataset[index]
        is_marker = len(sentence) > 0 and sentence[0].text == DOCUMENT_START
        if is_marker or sentence.is_document_boundary:
            opening = {OPENS: [""]}
        for key, value in sentence._metadata.items():  # where Flair keeps comments with a `=`
            if (document := new_document(f"{key}={value}".strip())) is not None:
                opening = {OPENS: [document]}
        if len(sentence) and not is_marker:
            yield _columns(sentence) | opening
            opening = {}


def _read_treebank(dataset: Any) -> list[Sentence]:
    """Read the file ourselves, since Flair skips malformed lines and can double sentences."""
    if not dataset.split_multiwords:
        raise InputError("examples are syntactic words; remove corpus.split_multiwords=false")
    path = Path(dataset.path_to_conll_file)
    if len(parts := sorted(path.parent.glob("*train*.conllu"))) > 1 and path in parts:
        log.warning("Flair took only %s as train; lang.path with corpus=ud reads all parts", path)
    return check_conllu(TextFile.read(path))


def _check_column_file(dataset: Any) -> None:
    """Find the lines that Flair would misread silently."""
    file = TextFile.read(Path(dataset.path_to_column_file))
    lines = file.content.decode(dataset.encoding).split("\n")
    if lines[0].startswith("\ufeff"):
        raise file.error(1, "Flair misreads a byte-order mark; set +corpus.encoding=utf-8-sig")
    words: dict[int, list[str]] = {}
    comments: dict[int, list[str]] = {}
    for number, line in enumerate(lines, start=1):
        if line.strip() and not line.startswith(DOCUMENT_START):
            is_comment = dataset.comment_symbol and line.startswith(dataset.comment_symbol)
            fields = dataset.column_delimiter.split(line.rstrip())
            (comments if is_comment else words)[number] = fields
    shapes = {(len(fields), fields[-1]) for fields in words.values()}
    for number, fields in comments.items():
        if number - 1 in words or (len(fields), fields[-1]) in shapes:
            raise file.error(
                number,
                f"Flair would drop {quote(' '.join(fields))} as a comment, but it looks like a "
                "word; set +corpus.comment_symbol=null, or use corpus=columns",
            )
    widths = Counter(map(len, words.values()))
    if len(widths) > 1:
        usual = widths.most_common(1)[0][0]
        odd = [number for number, fields in words.items() if len(fields) != usual]
        log.warning(
            "%s: %d line(s), from line %d on, do not have the usual %d columns, so Flair may "
            "misread their words or labels; corpus=columns checks each line",
            file.path,
            len(odd),
            odd[0],
            usual,
        )


def _columns(sentence: Any) -> Sentence:
    """Return a column for each type of label on words or spans. Spans become B- and I- tags."""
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


def import_flair() -> ModuleType:
    """Import Flair without its side effects. Call this before any `from flair... import`."""
    # Flair calls dictConfig, which closes every handler of the process, Hydra's log file too.
    with patch("logging.config.dictConfig"):
        _stand_in_for_unused_names()
        flair = importlib.import_module("flair")
    logging.getLogger("flair").setLevel(logging.WARNING)
    return flair


def _stand_in_for_unused_names() -> None:
    """Supply a class that Flair imports and transformers 5 removed. We never use it."""
    transformers = importlib.import_module("transformers")
    if not hasattr(transformers, _REMOVED):
        # On the class, since the library replaces its module object with a new one as it loads.
        setattr(type(transformers), _REMOVED, type(_REMOVED, (), {}))
