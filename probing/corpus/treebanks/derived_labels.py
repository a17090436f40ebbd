"""Labels derived from a corpus: depths and trees from heads, entities from tags, spaCy's tags."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import metadata
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import numpy as np

from probing.core.examples import Ints
from probing.core.spec import digest
from probing.corpus.treebanks.conllu import find_heads
from probing.corpus.treebanks.corpus import MISSING, Corpus
from probing.corpus.treebanks.json_cache import cached
from probing.corpus.written import Written
from probing.errors import InputError

# L and U are BILOU's names for E and S, and M is BMES's for I.
_TAG = re.compile(r"(?P<place>[BIMELSU])[-_](?P<kind>.+)")
_OPENS, _CLOSES = "BSU", "ELSU"
_SPACY_CODES = {"no": "nb"}


def depths(corpus: Corpus) -> list[str]:
    """Return each word's distance from its root, or MISSING where a head on the way is missing."""
    found = []
    for sentence, (start, stop) in enumerate(pairwise(corpus.starts)):
        heads = corpus.columns["head"][start:stop]
        for head in heads:
            depth = 0
            while head not in ("0", MISSING):
                head, depth = heads[int(head) - 1], depth + 1
                if depth > len(heads):
                    rootless = "" if "0" in heads else ", and there is no root"
                    raise _broken(corpus, sentence, heads, f"form a cycle{rootless}")
            found.append(str(depth) if head == "0" else MISSING)
    return found


def tree_labels(corpus: Corpus) -> tuple[Ints, Ints]:
    """Return the words of sentences that have all their heads, and their labels for `Tree`."""
    depths(corpus)  # which finds the cycles
    marks, words, labels = _punctuation(corpus), list[int](), []
    for sentence, (start, stop) in enumerate(pairwise(corpus.starts)):
        if MISSING in (heads := corpus.columns["head"][start:stop]):
            continue
        if (roots := heads.count("0")) > 1:
            raise _broken(corpus, sentence, heads, f"give {roots} roots, and a tree has one")
        words += range(start, stop)
        labels += [
            (at, int(head) - 1 if head != "0" else at, start + at in marks)
            for at, head in enumerate(heads)
        ]
    return np.array(words, np.int64), np.array(labels, np.int64).reshape(-1, 3)


def _punctuation(corpus: Corpus) -> set[int]:
    """Return the words that are punctuation: by UPOS or, where that finds none, by relation."""
    by_tag, by_relation = (
        {at for at, value in enumerate(corpus.columns.get(column, ())) if value == mark}
        for column, mark in (("upos", "PUNCT"), ("deprel", "punct"))
    )
    return by_tag or by_relation


def _broken(corpus: Corpus, sentence: int, heads: Sequence[str], fault: str) -> InputError:
    if found := find_heads(corpus.files, heads):
        return found[0].error(found[1], f"the heads of this sentence {fault}")
    return InputError(f"the heads of {corpus.where(sentence)} {fault}")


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
    for at, (first, last) in enumerate(pairwise(corpus.starts)):
        try:
            found = list(decode(tags[first:last]))
        except InputError as error:
            raise InputError(f"{corpus.where(at)}, column {column}: {error}") from None
        text, words = corpus.written[at].text, corpus.written[at].spans
        spans = [(words[start][0], words[stop - 1][1]) for start, stop, _ in found]
        sentences.append(Written.of((text[start:end] for start, end in spans), text, spans))
        kinds += [kind for *_, kind in found]
    return replace(corpus, words=tuple(sentences), columns={column: tuple(kinds)}, of_spans=True)


def default_model(code: str) -> str:
    genre = "web" if code in ("en", "zh") else "news"
    return f"{_SPACY_CODES.get(code, code)}_core_{genre}_md"


def describe_model(corpus: Corpus, model: str | None) -> str:
    """Return the installed model's name and version, without loading it."""
    name = _choose_model(corpus, model)
    if find_spec("spacy") is None:
        raise InputError(
            f"target=spacy_pos needs spaCy: pip install spacy && python -m spacy download {name}"
        )
    try:
        return f"spaCy {name} {metadata.version(name)}"
    except metadata.PackageNotFoundError:
        raise InputError(
            f"the spaCy model {name} is not installed: python -m spacy download {name}. "
            "If spaCy has no such model, name an installed one in target.model"
        ) from None


def spacy_labels(corpus: Corpus, model: str | None, cache: Path) -> list[str]:
    """Return spaCy's part of speech for each word, through the cache."""
    key = digest([corpus.words_digest, describe_model(corpus, model)])
    name = _choose_model(corpus, model)
    return cached(cache / "labels" / f"{key}.jsonl", lambda: _tag(corpus, name))


def _choose_model(corpus: Corpus, model: str | None) -> str:
    if corpus.code is None:
        if model is None:
            raise InputError(f"target=spacy_pos needs lang.code or target.model for {corpus.name}")
        return model
    default = default_model(corpus.code)
    language = (model or default).partition("_")[0]
    if model and "_core_" in model and language != default.partition("_")[0]:
        raise InputError(
            f"target.model={model} is not for lang.code={corpus.code}; "
            f"leave it unset to use {default}"
        )
    return model or default


def _tag(corpus: Corpus, name: str) -> list[str]:
    import spacy
    from spacy.tokens import Doc
    from tqdm import tqdm

    # The parser stays: the English model's rules tell AUX from VERB by the dependency label.
    pipeline = spacy.load(name, exclude=["ner", "lemmatizer"])
    docs = pipeline.pipe((Doc(pipeline.vocab, words=list(w)) for w in corpus.words), batch_size=128)
    progress = tqdm(docs, desc=name, total=len(corpus.words), unit="sentence", disable=None)
    labels: list[str] = []
    for words, doc in zip(corpus.words, progress, strict=True):
        if tuple(token.text for token in doc) != words:
            raise InputError(
                f"the spaCy model {name} merged or split words in {' '.join(words)!r}; "
                "choose a target.model that keeps them"
            )
        labels.extend(token.pos_ or MISSING for token in doc)
    return labels
