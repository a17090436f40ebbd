"""An encoder's vectors for a corpus, through the cache or in memory."""

import gc
import logging
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from filelock import FileLock

from probing.core.spec import Representation
from probing.encoders.cache import Entry, Features, one_pass
from probing.encoders.description import describe
from probing.encoders.draft import bytes_to_go, drafted_storage, open_draft
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.passes import NotFiniteError, Pass
from probing.encoders.reading import Vectors, Where, Words
from probing.errors import InputError, memory_explained
from probing.torch_state import plain_torch

log = logging.getLogger(__name__)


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
        raise ValueError("the representations must differ in their layer alone, or in their site")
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
    run = Pass(spec, representations, words, device, where)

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
            "Set paths.cache to a larger disk, ask for fewer layers, or set corpus.max_sentences "
            "or encoder.storage=float16"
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
