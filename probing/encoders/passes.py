"""One pass of an encoder over a corpus, with progress shown and each batch checked."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from probing.core.spec import Representation
from probing.encoders.encoder_spec import EncoderSpec, TextEncoderSpec
from probing.encoders.fasttext.lookup import FastTextReading
from probing.encoders.reading import MAX_CHARACTERS, ModelReading, Reading, Vectors, Where, Words
from probing.errors import InputError
from probing.progress import progress_bar

if TYPE_CHECKING:  # imports torch
    from probing.encoders.transformer.runner import Runner

Filled = TypeVar("Filled")

log = logging.getLogger(__name__)


class NotFiniteError(InputError):
    pass


class _WidenedError(Exception):
    pass


class Pass:
    """An encoder's batches, as rows of the feature table."""

    def __init__(
        self,
        spec: EncoderSpec,
        representations: Sequence[Representation],
        words: Words,
        device: str,
        where: Where | None,
    ) -> None:
        self._where = where or _by_number
        check_words(words, self._where)
        self._unit = "text" if isinstance(spec, TextEncoderSpec) else "word"
        self._unit = "token" if representations[0].by_token else self._unit
        self._words, self._representations = words, representations
        self.reading, pieces = _start_reading(spec, representations, words, device, self._where)
        sizes = map(len, words) if pieces is None else (sum(map(len, own)) for own in pieces)
        self.pieces = None if pieces is None else [word for own in pieces for word in own]
        self._rows = [range(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self.name, self.n_words = representations[0].encoder, self._rows[-1].stop
        self.storage = [each.storage for each in representations]

    def until_it_fits(self, fill: Callable[[], Filled]) -> Filled:
        """Call `fill` again whenever a layer outgrows half precision, as its first batch shows."""
        while True:
            with suppress(_WidenedError):
                return fill()

    def batches(self) -> Iterator[list[range]]:
        return ([self._rows[sentence] for sentence in batch] for batch in self.reading.batches)

    def vectors(self, skip: int = 0) -> Iterator[tuple[int, list[range], list[Vectors]]]:
        done = sum(len(self._rows[each]) for batch in self.reading.batches[:skip] for each in batch)
        with progress_bar(self.name, self.n_words, self._unit, initial=done) as progress:
            for number, batch in enumerate(self.reading.batches[skip:], skip):
                by_layer = self.reading.vectors(batch)
                self._check_finite(batch, by_layer)
                self._check_range(by_layer)
                yield number, [self._rows[sentence] for sentence in batch], by_layer
                progress.update(len(by_layer[0]))

    def _check_range(self, by_layer: Sequence[Vectors]) -> None:
        before = [*self.storage]
        for at, vectors in enumerate(by_layer):
            if before[at] == "float16" and np.abs(vectors).max() > np.finfo(np.float16).max:
                self.storage[at], layer = "float32", self._representations[at].layer
                log.info("Layer %s is too large for float16, and is kept in float32", layer)
        if self.storage != before:
            raise _WidenedError

    def _check_finite(self, batch: Sequence[int], by_layer: Sequence[Vectors]) -> None:
        for representation, vectors in zip(self._representations, by_layer, strict=True):
            finite = np.isfinite(vectors).all(axis=1)
            if finite.all():
                continue
            sentence = [each for each in batch for _ in self._rows[each]][finite.argmin()]
            layer = "" if representation.layer is None else f" at layer {representation.layer}"
            way_out = "Check the model's weights, or choose another encoder"
            if representation.dtype == "float16":
                way_out = "Many models overflow in float16: use dtype=bfloat16"
            raise NotFiniteError(
                f"{self.name} gave NaN or infinity{layer} for {self._where(sentence)} "
                f"({' '.join(self._words[sentence])[:80]!r}). Nothing was cached. {way_out}"
            )


def _by_number(sentence: int) -> str:
    return f"sentence {sentence + 1}"


def check_words(words: Words, where: Where = _by_number) -> None:
    for number, sentence in enumerate(words):
        if isinstance(sentence, str) or not all(isinstance(word, str) for word in sentence):
            raise InputError(
                f"{where(number)} is {sentence!r:.80}, but each sentence must be a list of words, "
                "such as ['The', 'cat', 'sat']"
            )
    if not any(map(len, words)):
        raise InputError("there are no words to encode. Give at least one sentence with a word")


def check_lengths(words: Words, where: Where = _by_number, *, truncate: bool = False) -> None:
    """Refuse what is too long to tokenize. Whole texts that may be cut are cut first instead."""
    for number, sentence in enumerate(() if truncate else words):
        text = getattr(sentence, "text", None)  # if it is read as written
        length = sum(map(len, sentence)) + len(sentence) - 1 if text is None else len(text)
        if length > MAX_CHARACTERS:
            raise InputError(
                f"{where(number)} has {length:,} characters, and the limit is {MAX_CHARACTERS:,}. "
                "Split it, or if it is a whole text, set truncate"
            )


def _start_reading(
    spec: EncoderSpec,
    representations: Sequence[Representation],
    words: Words,
    device: str,
    where: Where,
) -> tuple[Reading, list[list[list[str]]] | None]:
    """Return the reading and, unless they are pooled, the pieces of each sentence's words."""
    if spec.kind == "fasttext":
        check_lengths(words, where)
        return FastTextReading(spec, representations, words), None
    from probing.encoders.transformer.runner import Runner

    runner = Runner(spec, representations, device)
    reading = model_reading(spec, runner, words, where)
    if not runner.wanted.by_token:
        return reading, None
    spelt = cache(lambda piece: runner.tokenizer.decode([piece]))
    by_sentence = map(reading.pooled_ids, range(len(words)))
    return reading, [[[*map(spelt, ids)] for ids in sentence] for sentence in by_sentence]


def model_reading(spec: EncoderSpec, runner: "Runner", words: Words, where: Where) -> ModelReading:
    from probing.encoders.transformer.text_reading import TextReading
    from probing.encoders.transformer.word_reading import TransformerReading

    # Only a whole text can be truncated, and the place of a reply is found in all of its chat.
    wanted = runner.wanted
    check_lengths(words, where, truncate=wanted.truncate and wanted.pooling != "reply")
    kind = TextReading if isinstance(spec, TextEncoderSpec) else TransformerReading
    return kind(runner, words, where)
