"""The feature cache: a .npy and a .json file for each corpus and representation.

An entry that is still being written is a draft, from which an interrupted extraction carries on.
"""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from probing.core.spec import POSITION, Representation, digest, plain
from probing.encoders.reading import Vectors
from probing.encoders.vectors import Held, Tokens
from probing.files import checksum, publish

FORMAT = 1  # raise it whenever the same key would now give other vectors
HEADER_BYTES = 128  # of a .npy file with two dimensions

Spelt = Sequence[Sequence[str]] | None
_CRC_BYTES = 4


@dataclass(frozen=True, eq=False)
class Features:
    vectors: Vectors  # [W, width], memory-mapped, perhaps float16; writing leaves the file alone
    unknown_words: int
    pieces: Spelt = None  # of each word, if `vectors` has a row for each piece instead

    @property
    def by_word(self) -> Held:
        return self.vectors if self.pieces is None else Tokens.of(self.vectors, self.pieces)


@dataclass(frozen=True)
class Entry:
    cache: Path
    words_digest: str
    representation: Representation

    def file(self, suffix: str) -> Path:
        key = digest([FORMAT, self.words_digest, plain(self.representation.keyed())])
        return self.cache / f"{key}{suffix}"

    def lock_file(self) -> Path:
        """Return the lock that all layers of one width share, since one pass gives them all."""
        shared = replace(self.representation, layer=None, position=None)
        return replace(self, representation=shared).file(".lock")

    def exists(self) -> bool:
        return self.file(".json").is_file() and self.file(".npy").is_file()

    def read(self) -> Features | None:
        """Return the stored features, or None if the entry is missing or damaged."""
        try:
            about = json.loads(self.file(".json").read_bytes())
            unknown_words, pieces = about["unknown_words"], about.get("pieces")
            if about["seal"] != _seal(self.file(".npy"), unknown_words, pieces):
                return None
            vectors = np.load(self.file(".npy"), mmap_mode="c", allow_pickle=False)
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None
        return Features(vectors, unknown_words, pieces)

    def adopt(self, finished: Path, unknown_words: int, pieces: Spelt = None) -> None:
        """Make a finished .npy file this entry. It appears last, so it is never seen unsealed."""
        about = {
            "format": FORMAT,
            "words": self.words_digest,
            "representation": plain(self.representation),
            "unknown_words": unknown_words,
            "seal": _seal(finished, unknown_words, pieces),
        } | ({"pieces": pieces} if pieces else {})
        with publish(self.file(".json")) as file:
            file.write(json.dumps(about, indent=2).encode())
        finished.replace(self.file(".npy"))

    def remove(self) -> None:
        self.file(".npy").unlink(missing_ok=True)
        self.file(".json").unlink(missing_ok=True)


def one_pass(representation: Representation) -> Representation:
    """Return what all the representations share that one pass of a model can give."""
    shared = replace(representation.without_layer(), site=Representation.site, position=None)
    if shared.by_token or shared.spacing or shared.pooling in (POSITION, "ends"):
        return shared
    # Whole texts can be pooled in several ways at once, and the model's answer be read beside them.
    plain = {name: getattr(Representation, name) for name in ("answers", "final_norm", "storage")}
    return replace(shared, pooling="", **plain)


def cache_bytes(representation: Representation, n_words: int, storage: str | None = None) -> int:
    """Return the size of the file that holds these vectors."""
    each = np.dtype(storage or representation.storage).itemsize
    return HEADER_BYTES + each * n_words * representation.width


def is_cached(representation: Representation, words_digest: str, cache: Path) -> bool:
    """Return whether these vectors were extracted. Only `load_features` checks for damage."""
    return Entry(cache, words_digest, representation).exists()


def _seal(vectors_file: Path, unknown_words: int, pieces: Spelt) -> str:
    return digest([checksum(vectors_file), unknown_words, *(pieces or ())])


class Draft:
    """A .partial file with each sentence at its final place, and a .journal of one CRC a batch.

    Resuming checks the rows against the journal, so it trusts nothing that a crash left behind.
    The writes are ordinary ones: on a full disk, a write to a memory map kills the process.
    """

    def __init__(self, entry: Entry, table: BinaryIO, journal: BinaryIO, storage: str) -> None:
        self.batches_done = 0
        self._entry, self._table, self._journal = entry, table, journal
        self._dtype = np.dtype(storage).newbyteorder("<")
        self._row_bytes = self._dtype.itemsize * entry.representation.width

    def resume(self, batches: Iterator[Sequence[range]]) -> None:
        """Keep the leading batches that are intact. A batch is the rows of its sentences."""
        for batch in batches:
            parts = []
            for rows in batch:
                self._table.seek(HEADER_BYTES + rows.start * self._row_bytes)
                parts.append(self._table.read(len(rows) * self._row_bytes))
            if self._journal.read(_CRC_BYTES) != _crc(batch, b"".join(parts)):
                break
            self.batches_done += 1
        self._journal.seek(self.batches_done * _CRC_BYTES)
        self._journal.truncate()

    def append(self, batch: Sequence[range], vectors: Vectors) -> None:
        data, start = vectors.astype(self._dtype, copy=False).tobytes(), 0
        for rows in batch:
            stop = start + len(rows) * self._row_bytes
            self._table.seek(HEADER_BYTES + rows.start * self._row_bytes)
            self._table.write(data[start:stop])
            start = stop
        self._table.flush()
        self._journal.write(_crc(batch, data))
        self._journal.flush()
        self.batches_done += 1

    def finish(self, unknown_words: int, pieces: Spelt) -> None:
        os.fsync(self._table.fileno())
        self._close()
        self._entry.adopt(self._entry.file(".partial"), unknown_words, pieces)
        self._entry.file(".journal").unlink()

    def discard(self) -> None:
        self._close()
        self._entry.file(".partial").unlink()
        self._entry.file(".journal").unlink()

    def _close(self) -> None:
        self._table.close()
        self._journal.close()


@contextmanager
def open_draft(entry: Entry, n_words: int, storage: str) -> Iterator[Draft]:
    table_file, journal_file = entry.file(".partial"), entry.file(".journal")
    table_file.touch()
    journal_file.touch()
    with table_file.open("r+b") as table, journal_file.open("r+b") as journal:
        shape = (n_words, entry.representation.width)
        descr = np.dtype(storage).newbyteorder("<").str
        np.lib.format.write_array_header_1_0(
            table, {"descr": descr, "fortran_order": False, "shape": shape}
        )
        table.truncate(cache_bytes(entry.representation, n_words, storage))
        yield Draft(entry, table, journal, storage)


def drafted_storage(entry: Entry, n_words: int) -> str:
    """Return the entry's dtype, or float32 if an earlier attempt outgrew half precision."""
    partial, wide = entry.file(".partial"), cache_bytes(entry.representation, n_words, "float32")
    widened = partial.exists() and partial.stat().st_size == wide
    return "float32" if widened else entry.representation.storage


def bytes_to_go(entry: Entry, n_words: int) -> int:
    """Return the disk space that the entry still needs. Only POSIX tells a sparse file's use."""
    partial = entry.file(".partial")
    written = 512 * getattr(partial.stat(), "st_blocks", 0) if partial.exists() else 0
    return max(0, cache_bytes(entry.representation, n_words) - written)


def _crc(batch: Sequence[range], data: bytes) -> bytes:
    place = repr([(rows.start, rows.stop) for rows in batch]).encode()
    return zlib.crc32(data, zlib.crc32(place)).to_bytes(_CRC_BYTES)
