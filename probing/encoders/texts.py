"""One vector for each whole text or its spans, through the same extraction and cache as words."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from probing.core.examples import Ints
from probing.core.spec import Representation, digest
from probing.corpus.cells import cells
from probing.corpus.chats import Chat, is_chat
from probing.corpus.prompts import identity_of
from probing.corpus.span_rows import with_spans
from probing.corpus.spans import Spanned
from probing.corpus.written import Written
from probing.encoders.encoder_spec import SPANS, EncoderSpec, SpanEncoderSpec, TextEncoderSpec
from probing.encoders.extraction import extract, load_features
from probing.encoders.reading import Where, Words
from probing.encoders.vectors import Held, Tokens, joined_parts
from probing.errors import InputError
from probing.grouping import group_by

log = logging.getLogger(__name__)


def as_texts(
    name: str, values: Any, rows: int | None = None, needed: Iterable[int] | None = None
) -> list[str]:
    """Check a column of texts or chats. Only the `needed` rows (by default, all) must have one."""
    if is_chat(values):
        raise InputError(f"{name} is one chat; give a list with a text or a chat for each row")
    texts = [
        Chat.of(each, f"row {row} of {name}") if is_chat(each) else each
        for row, each in enumerate(cells(name, values, rows))
    ]
    for row in range(len(texts)) if needed is None else needed:
        if not isinstance(text := texts[row], str):
            raise InputError(
                f"{name} has {text!r:.80} at row {row}, but a model reads one text a row. If "
                "pandas made that of the text NA, read the file with keep_default_na=False"
            )
    if not texts:
        raise InputError(f"{name} holds no text")
    return [text if isinstance(text, str) else "" for text in texts]


class Layout(NamedTuple):
    """Texts as the cache has them: a whole text is a sentence of one word, and a span is a word."""

    words: Words
    where: Where
    rows: Ints  # [texts, 1 or 2], of the feature table
    digest: str


def lay_out(texts: Sequence[str]) -> Layout:
    """Arrange texts as sentences for the model, such that a text with many spans is read once."""
    spanned = [text for text in texts if isinstance(text, Spanned)]
    if not spanned:
        key = digest({"texts": [*map(identity_of, texts)]})
        rows = np.arange(len(texts))[:, None]
        return Layout([(text,) for text in texts], _namer(texts), rows, key)
    by_text = group_by(range(len(spanned)), lambda row: spanned[row].text)
    words = [
        Written.of(
            (word for row in own for word in spanned[row].words),
            text,
            (span for row in own for span in spanned[row].spans),
        )
        for text, own in by_text.items()
    ]
    count, order = len(spanned[0].spans), np.concatenate(list(by_text.values())).argsort()
    key = digest([(each.text, each.spans) for each in words])
    return Layout(words, _namer(list(by_text)), order[:, None] * count + np.arange(count), key)


def _namer(texts: Sequence[str]) -> Where:
    return lambda at: f"the text {texts[at]!r:.60}"


def spec_kind(texts: Sequence[str]) -> type[EncoderSpec]:
    return SpanEncoderSpec if any(isinstance(each, Spanned) for each in texts) else TextEncoderSpec


def text_features(
    spec: EncoderSpec,
    representations: Sequence[Representation],
    texts: Sequence[str],
    cache: Path | None,
    device: str,
) -> list[Held]:
    """Return the texts' vectors for each representation, from one pass or from the cache."""
    words, where, rows, key = lay_out(texts)
    if cache is not None and spec.loaded:
        log.warning("A loaded model can change unseen, so its vectors are not cached")
    if cache is None or spec.loaded:
        found = extract(spec, representations, words, device=device, where=where)
    else:
        found = load_features(spec, representations, words, key, cache, device=device, where=where)
    return [_joined(each.by_word, rows) for each in found]


def _joined(held: Held, rows: Ints) -> Held:
    if isinstance(held, Tokens):
        return held[rows]
    in_order = np.array_equal(rows.ravel(), np.arange(rows.size))  # then a memory map stays one
    return (held if in_order else held[rows]).reshape(len(rows), -1)


def read_as(
    wanted: Sequence[Representation], spec: EncoderSpec, texts: Any, spans: Any, device: str
) -> list[list[Held]]:
    """Read texts as trained probes' vectors were read, and return the layers that each joins."""
    texts = as_texts("texts", texts if spans is None else with_spans(cells("texts", texts), spans))
    kind = spec_kind(texts)
    if (kind is SpanEncoderSpec) != (wanted[0].spacing == SPANS):
        needs = "whole texts, so leave out" if kind is SpanEncoderSpec else "spans, so give"
        raise InputError(f"this probe reads {needs} spans=")
    layers = [*dict.fromkeys(layer for each in wanted for layer in each.mix or each.wholes)]
    found = dict(
        zip(layers, text_features(kind(**dict(spec)), layers, texts, None, device), strict=True)
    )
    return [_as_read(each, [found[layer] for layer in each.mix or each.wholes]) for each in wanted]


def _as_read(vectors: Representation, layers: list[Held]) -> list[Held]:
    """Return the layers as they are, or else just the heads or neurons that are wanted of them."""
    if not vectors.parts:
        return layers
    joined = joined_parts(vectors.parts, (getattr(each, "vectors", each) for each in layers))
    return [replace(layers[0], vectors=joined) if isinstance(layers[0], Tokens) else joined]
