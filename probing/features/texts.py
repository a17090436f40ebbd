"""One vector for each whole text, through the same extraction and cache as words."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from probing.corpus.cells import cells
from probing.corpus.chats import Chat, is_chat
from probing.errors import InputError
from probing.features.cache import Features
from probing.features.encoder_spec import TextEncoderSpec
from probing.features.extraction import extract, load_features
from probing.features.reading import Vectors, Where, Words
from probing.spec import Representation, digest

log = logging.getLogger(__name__)


def as_texts(
    name: str, values: Any, rows: int | None = None, needed: Iterable[int] | None = None
) -> list[str]:
    """Only the `needed` rows (by default, all) must hold a text."""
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


def texts_digest(texts: Sequence[str]) -> str:
    return digest({"texts": [getattr(text, "messages", text) for text in texts]})


def as_sentences(texts: Sequence[str]) -> tuple[Words, Where]:
    """To the cache, each text is a sentence of one word."""
    return [(text,) for text in texts], lambda row: f"the text {texts[row]!r:.60}"


def text_features(
    spec: TextEncoderSpec,
    representations: Sequence[Representation],
    texts: Sequence[str],
    cache: Path | None,
    device: str,
) -> tuple[Features, ...]:
    """For each representation, from one pass of the model or from the cache."""
    words, where = as_sentences(texts)
    if cache is not None and spec.loaded:
        log.warning("A loaded model can change unseen, so its vectors are not cached")
    if cache is None or spec.loaded:
        return extract(spec, representations, words, device=device, where=where)
    key = texts_digest(texts)
    return load_features(spec, representations, words, key, cache, device=device, where=where)


def read_as(representation: Representation, spec: TextEncoderSpec, texts: Any) -> Vectors:
    """The vectors that a trained probe reads: its model's revision, layer, site and pooling."""
    return text_features(spec, [representation], as_texts("texts", texts), None, "cpu")[0].vectors
