"""One pass of an encoder over a corpus, into the cache or into memory."""

import gc
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from filelock import FileLock

from probing.errors import InputError
from probing.features.cache import Entry, Features
from probing.features.description import describe
from probing.features.draft import bytes_to_go, open_draft
from probing.features.encoder_spec import EncoderSpec, TextEncoderSpec
from probing.features.fasttext import FastTextReading
from probing.features.reading import Reading, Vectors, Where, Words
from probing.progress import progress_bar
from probing.spec import Representation

log = logging.getLogger(__name__)


class _NotFiniteError(InputError):
    pass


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
    """The vectors of each representation, from `describe(spec, ...)`, with one row for each word.

    Whatever the cache lacks is extracted in one pass. `where(i)` names sentence i in errors.
    """
    if len({replace(each, layer=None) for each in representations}) > 1:
        raise ValueError("the representations must differ in their layer alone")
    entries = [Entry(cache, words_digest, each) for each in representations]
    found = {entry: entry.read() for entry in entries}
    if missing := [entry for entry, features in found.items() if features is None]:
        _fill(spec, missing, words, device, where)
    loaded, n_words = [], sum(map(len, words))
    for entry in entries:
        features = found[entry] or entry.read()
        if features is None:
            raise InputError(f"{entry.file('.npy')} changed just after it was written. Run again")
        if len(features.vectors) != n_words:
            raise ValueError(f"{words_digest} is not the digest of these {n_words} words")
        loaded.append(features)
    return tuple(loaded)


def encode(
    spec: EncoderSpec, layers: Sequence[int], words: Words, *, device: str = "cpu"
) -> dict[int, Vectors]:
    """[W, width] for each layer, under the number that it was asked by. Nothing is cached."""
    representations = describe(spec, layers)
    if not representations:
        return {}
    found = extract(spec, representations, words, device=device)
    if unknown := found[0].unknown_words:
        log.warning("%s read %d words as unknown", representations[0].encoder, unknown)
    return {layer: each.vectors for layer, each in zip(layers, found, strict=True)}


def extract(
    spec: EncoderSpec,
    representations: Sequence[Representation],
    words: Words,
    *,
    device: str = "cpu",
    where: Where | None = None,
) -> tuple[Features, ...]:
    """As `load_features`, into memory."""
    run = _Pass(spec, representations, words, device, where)
    tables = [np.empty((run.n_words, each.width), np.float32) for each in representations]
    for _, batch, by_layer in run.vectors():
        rows = np.concatenate(batch)
        for table, vectors in zip(tables, by_layer, strict=True):
            table[rows] = vectors
    return tuple(Features(table, run.reading.unknown_words) for table in tables)


class _Pass:
    """An encoder's batches, as rows of the feature table, with progress shown and NaN refused."""

    def __init__(
        self,
        spec: EncoderSpec,
        representations: Sequence[Representation],
        words: Words,
        device: str,
        where: Where | None,
    ) -> None:
        self._where = where or (lambda sentence: f"sentence {sentence + 1}")
        _check_words(words, self._where)
        self._unit = "text" if isinstance(spec, TextEncoderSpec) else "word"
        self._words, self._representations = words, representations
        self._rows = [range(*ends) for ends in pairwise(accumulate(map(len, words), initial=0))]
        self.name, self.n_words = representations[0].encoder, self._rows[-1].stop
        self.reading = _start_reading(spec, representations, words, device, self._where)

    def batches(self) -> Iterator[list[range]]:
        return ([self._rows[sentence] for sentence in batch] for batch in self.reading.batches)

    def vectors(self, skip: int = 0) -> Iterator[tuple[int, list[range], list[Vectors]]]:
        done = sum(len(self._rows[each]) for batch in self.reading.batches[:skip] for each in batch)
        with progress_bar(self.name, self.n_words, self._unit, initial=done) as progress:
            for number, batch in enumerate(self.reading.batches[skip:], skip):
                by_layer = self.reading.vectors(batch)
                self._check_finite(batch, by_layer)
                yield number, [self._rows[sentence] for sentence in batch], by_layer
                progress.update(len(by_layer[0]))

    def _check_finite(self, batch: Sequence[int], by_layer: Sequence[Vectors]) -> None:
        for representation, vectors in zip(self._representations, by_layer, strict=True):
            finite = np.isfinite(vectors).all(axis=1)
            if finite.all():
                continue
            sentence = [each for each in batch for _ in self._words[each]][finite.argmin()]
            layer = "" if representation.layer is None else f" at layer {representation.layer}"
            raise _NotFiniteError(
                f"{self.name} gave NaN or infinity{layer} for {self._where(sentence)} "
                f"({' '.join(self._words[sentence])[:80]!r}). Nothing was cached. "
                "Check the model's weights, or choose another encoder"
            )


def _check_words(words: Words, where: Where) -> None:
    for number, sentence in enumerate(words):
        if isinstance(sentence, str) or not all(isinstance(word, str) for word in sentence):
            raise InputError(
                f"{where(number)} is {sentence!r:.80}, but each sentence must be a list of words, "
                "such as ['The', 'cat', 'sat']"
            )
    if not any(map(len, words)):
        raise InputError("there are no words to encode. Give at least one sentence with a word")


def _start_reading(
    spec: EncoderSpec,
    representations: Sequence[Representation],
    words: Words,
    device: str,
    where: Where,
) -> Reading:
    if spec.kind == "fasttext":
        return FastTextReading(spec, representations, words)
    from probing.features.text_reading import TextReading
    from probing.features.transformer import TransformerReading

    kind = TextReading if isinstance(spec, TextEncoderSpec) else TransformerReading
    return kind(spec, representations, words, device, where)


def _fill(
    spec: EncoderSpec, entries: Sequence[Entry], words: Words, device: str, where: Where | None
) -> None:
    cache = entries[0].cache
    try:
        cache.mkdir(parents=True, exist_ok=True)
        lock = FileLock(entries[0].lock_file())
        if any(entry.file(".journal").exists() for entry in entries):
            log.info("An extraction of these features has begun: waiting for it, or resuming it")
        with lock:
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
            log.warning("The cache file %s is damaged: rebuilding it", entry.file(".npy"))
            entry.remove()
    cache = entries[0].cache
    needed = sum(bytes_to_go(entry, n_words) for entry in entries)
    free = shutil.disk_usage(cache).free
    if needed > free:
        raise InputError(
            f"the features need {needed / 1e6:,.0f} MB, but {cache} has {free / 1e6:,.0f} MB free. "
            "Set paths.cache to a larger disk, ask for fewer layers, or set corpus.max_sentences"
        )


def _extract(
    spec: EncoderSpec, entries: Sequence[Entry], words: Words, device: str, where: Where | None
) -> None:
    run = _Pass(spec, [entry.representation for entry in entries], words, device, where)
    with ExitStack() as stack:
        drafts = [stack.enter_context(open_draft(entry, run.n_words)) for entry in entries]
        for draft in drafts:
            draft.resume(run.batches())
        try:
            for number, batch, by_layer in run.vectors(min(each.batches_done for each in drafts)):
                for draft, vectors in zip(drafts, by_layer, strict=True):
                    if draft.batches_done == number:
                        draft.append(batch, vectors)
        except _NotFiniteError:
            for draft in drafts:
                draft.discard()
            raise
        for draft in drafts:
            draft.finish(run.reading.unknown_words)


def _free_model(device: str) -> None:
    gc.collect()  # a model holds reference cycles
    if device.startswith("cuda"):
        import torch

        torch.cuda.empty_cache()
