"""An encoder's vectors for a corpus, from one checked pass, through the cache or in memory."""

import gc
import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from filelock import FileLock

from probing.core.spec import ANSWER, Representation
from probing.devices import check_memory
from probing.encoders.cache import (
    Entry,
    Features,
    bytes_to_go,
    cache_bytes,
    drafted_storage,
    one_pass,
    open_draft,
)
from probing.encoders.description import describe
from probing.encoders.encoder_spec import EncoderSpec, TextEncoderSpec
from probing.encoders.fasttext import FastTextReading
from probing.encoders.reading import MAX_CHARACTERS, ModelReading, Reading, Vectors, Where, Words
from probing.errors import InputError, memory_explained
from probing.progress import progress_bar
from probing.torch_state import plain_torch

if TYPE_CHECKING:  # imports torch
    from probing.encoders.transformer.opening import Runner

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
            owners = np.repeat(batch, [len(self._rows[each]) for each in batch])
            sentence = self._culprit(list(dict.fromkeys(owners[~finite].tolist())))
            layer = "" if representation.layer is None else f" at layer {representation.layer}"
            way_out = "Check the model's weights, or choose another encoder"
            if representation.dtype == "float16":
                way_out = "Many models overflow in float16: use dtype=bfloat16"
            raise NotFiniteError(
                f"{self.name} gave NaN or infinity{layer} for {self._where(sentence)} "
                f"({' '.join(self._words[sentence])[:80]!r}). Nothing was cached. {way_out}"
            )

    def _culprit(self, sentences: Sequence[int]) -> int:
        """Return the first that is not finite alone. In a tree of prefixes, NaN spreads to all."""
        for sentence in sentences if len(sentences) > 1 else ():
            if not all(np.isfinite(each).all() for each in self.reading.vectors([sentence])):
                return sentence
        return sentences[0]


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
    from probing.encoders.transformer.opening import Runner

    poolings = {each.pooling for each in representations}
    runner = Runner(spec, representations, device, whole=ANSWER in poolings)
    if ANSWER in poolings or len(poolings) > 1:
        from probing.encoders.transformer.answer_reading import AnswerReading

        check_lengths(words, where, truncate=ANSWER not in poolings and spec.truncate)
        return AnswerReading(runner, representations, words, where), None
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
    check_lengths(words, where, truncate=wanted.truncate and not wanted.of_reply)
    kind = TextReading if isinstance(spec, TextEncoderSpec) else TransformerReading
    return kind(runner, words, where)


def load_features(
    spec: EncoderSpec,
    representations: Sequence[Representation],
    words: Words,
    words_digest: str,
    cache: Path,
    *,
    device: str = "cpu",
    where: Where | None = None,
) -> tuple[Features, ...]:
    """Return the vectors of each representation from `describe`, with one row for each word.

    Whatever the cache lacks is extracted in one pass. `where(i)` names sentence i in errors.
    """
    if len(set(map(one_pass, representations))) > 1:
        raise ValueError(
            "the representations must differ in their layer alone, or in their site or pooling"
        )
    entries = [Entry(cache, words_digest, each) for each in representations]
    found = {entry: entry.read() for entry in entries}
    if missing := [entry for entry, features in found.items() if features is None]:
        _fill(spec, missing, words, device, where)
    loaded, n_words = [], sum(map(len, words))
    for entry in entries:
        features = found[entry] or entry.read()
        if features is None:
            raise InputError(f"{entry.file('.npy')} changed just after it was written. Run again")
        if len(features.pieces or features.vectors) != n_words:
            raise ValueError(f"{words_digest} is not the digest of these {n_words} words")
        loaded.append(features)
    return tuple(loaded)


def encode(
    spec: EncoderSpec, layers: Sequence[int], words: Words, *, device: str = "cpu"
) -> dict[int, Vectors]:
    """Return [W, width] for each layer, under the number that it was asked by. Cache nothing."""
    spec.check_pooled()
    representations = describe(spec, layers)
    if not representations:
        return {}
    found = extract(spec, representations, words, device=device)
    if unknown := found[0].unknown_words:
        log.warning("%s read %d words as unknown", representations[0].encoder, unknown)
    return {layer: each.vectors for layer, each in zip(layers, found, strict=True)}


@plain_torch()
def extract(
    spec: EncoderSpec,
    representations: Sequence[Representation],
    words: Words,
    *,
    device: str = "cpu",
    where: Where | None = None,
) -> tuple[Features, ...]:
    """Return what `load_features` does, but in memory and without the cache."""

    def check_room(rows: int) -> None:
        check_memory(
            sum(cache_bytes(each, rows) for each in representations),
            f"the vectors of {representations[0].encoder}",
            'Give cache="a/folder" where the call takes one, or fewer layers, or storage="float16"',
        )

    check_room(sum(map(len, words)))
    run = Pass(spec, representations, words, device, where)
    if run.pieces:  # only now is it known how many there are
        check_room(run.n_words)

    def fill() -> tuple[Features, ...]:
        shapes = [(run.n_words, each.width) for each in representations]
        with memory_explained(run.name):
            tables = [np.empty(*each) for each in zip(shapes, run.storage, strict=True)]
        for _, batch, by_layer in run.vectors():
            rows = np.concatenate(batch)
            for table, vectors in zip(tables, by_layer, strict=True):
                table[rows] = vectors
        return tuple(Features(table, run.reading.unknown_words, run.pieces) for table in tables)

    return run.until_it_fits(fill)


@plain_torch()
def _fill(
    spec: EncoderSpec, entries: Sequence[Entry], words: Words, device: str, where: Where | None
) -> None:
    cache = entries[0].cache
    try:
        cache.mkdir(parents=True, exist_ok=True)
        if any(entry.file(".journal").exists() for entry in entries):
            log.info("An extraction of these features has begun: waiting for it, or resuming it")
        with ExitStack() as locks:
            for file in sorted({entry.lock_file() for entry in entries}):
                locks.enter_context(FileLock(file))
            # Another process may have done the work while this one waited.
            if missing := [entry for entry in entries if entry.read() is None]:
                _make_room(missing, sum(map(len, words)))
                _extract(spec, missing, words, device, where)
                _free_model(device)
    except OSError as error:
        raise InputError(
            f"the feature cache {cache} cannot be written: {error}. Make room or set paths.cache "
            "to another folder; the same command carries on where it stopped"
        ) from error


def _make_room(entries: Sequence[Entry], n_words: int) -> None:
    for entry in entries:
        if entry.file(".npy").exists():
            log.warning("%s or its .json is damaged: rebuilding both", entry.file(".npy"))
            entry.remove()
    cache = entries[0].cache
    needed = sum(bytes_to_go(entry, n_words) for entry in entries)
    free = shutil.disk_usage(cache).free
    if needed > free:
        raise InputError(
            f"the features need {needed / 1e6:,.0f} MB, but {cache} has {free / 1e6:,.0f} MB free. "
            "Set paths.cache to a larger disk, set encoder.storage=float16, or read fewer layers "
            "or fewer texts (for train.py, corpus.max_sentences=N)"
        )


def _extract(
    spec: EncoderSpec, entries: Sequence[Entry], words: Words, device: str, where: Where | None
) -> None:
    run = Pass(spec, [entry.representation for entry in entries], words, device, where)
    if run.pieces:  # only now is it known how many there are
        _make_room(entries, run.n_words)
    run.storage = [drafted_storage(entry, run.n_words) for entry in entries]
    run.until_it_fits(lambda: _write(run, entries))


def _write(run: Pass, entries: Sequence[Entry]) -> None:
    with ExitStack() as stack:
        drafts = [
            stack.enter_context(open_draft(entry, run.n_words, storage))
            for entry, storage in zip(entries, run.storage, strict=True)
        ]
        for draft in drafts:
            draft.resume(run.batches())
        try:
            for number, batch, by_layer in run.vectors(min(each.batches_done for each in drafts)):
                for draft, vectors in zip(drafts, by_layer, strict=True):
                    if draft.batches_done == number:
                        draft.append(batch, vectors)
        except NotFiniteError:
            for draft in drafts:
                draft.discard()
            raise
        for draft in drafts:
            draft.finish(run.reading.unknown_words, run.pieces)


def _free_model(device: str) -> None:
    gc.collect()  # a model holds reference cycles
    if device.startswith("cuda"):
        import torch

        torch.cuda.empty_cache()
