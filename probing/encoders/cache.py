"""The feature cache: for each corpus and representation, a .npy file and a .json that seals it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from probing.core.spec import Representation, digest, plain
from probing.encoders.reading import Vectors
from probing.encoders.tokens import Held, Tokens
from probing.files import checksum, publish

FORMAT = 1  # raise it whenever the same key would now give other vectors
HEADER_BYTES = 128  # of a .npy file with two dimensions

Spelt = Sequence[Sequence[str]] | None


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
        return replace(self, representation=replace(self.representation, layer=None)).file(".lock")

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
    return replace(representation.without_layer(), site=Representation.site)


def cache_bytes(representation: Representation, n_words: int, storage: str | None = None) -> int:
    """Return the size of the file that holds these vectors."""
    each = np.dtype(storage or representation.storage).itemsize
    return HEADER_BYTES + each * n_words * representation.width


def is_cached(representation: Representation, words_digest: str, cache: Path) -> bool:
    """Return whether these vectors were extracted. Only `load_features` checks for damage."""
    return Entry(cache, words_digest, representation).exists()


def _seal(vectors_file: Path, unknown_words: int, pieces: Spelt) -> str:
    return digest([checksum(vectors_file), unknown_words, *(pieces or ())])
