"""Vectors in memory: runs of unpooled tokens, and a caller's own vectors as a checked table."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np

from probing.core.examples import Ints
from probing.core.spec import Part, Representation, joint_hash
from probing.encoders.reading import Vectors
from probing.errors import InputError

PART_VALUES = 2**20  # that are widened at once


@dataclass(frozen=True, eq=False)
class Tokens:
    """Unpooled vectors of N rows, in one or two runs each. They stay in place, as in the cache."""

    vectors: Vectors  # [T, width]
    pieces: Sequence[str]  # [T]
    starts: Ints  # [N, runs]
    counts: Ints  # [N, runs]

    @classmethod
    def of(cls, vectors: Vectors, pieces: Sequence[Sequence[str]]) -> Self:
        counts = np.array([*map(len, pieces)], np.int64)[:, None]
        return cls(vectors, [*chain.from_iterable(pieces)], counts.cumsum(0) - counts, counts)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Ints) -> Self:
        """Select rows. Indices of shape [n, 2] join two runs into each row."""
        starts, counts = (each[rows].reshape(len(rows), -1) for each in (self.starts, self.counts))
        return replace(self, starts=starts, counts=counts)

    def places(self) -> Ints:
        """Return the row in `vectors` of each token of each first run, in order."""
        starts, counts = self.starts[:, 0], self.counts[:, 0]
        shifts: Ints = np.repeat(starts - counts.cumsum() + counts, counts)
        return shifts + np.arange(len(shifts))

    def last(self) -> Vectors:
        """Return [N, width]: the last vector of each row's first run."""
        return self.vectors[self.starts[:, 0] + self.counts[:, 0] - 1]


Held = Vectors | Tokens


def concatenated(parts: Sequence[tuple[Held, Ints]]) -> Held:
    """Copy the chosen rows of each part into one table."""
    taken = [held[rows] for held, rows in parts]
    if not (runs := [each for each in taken if isinstance(each, Tokens)]):
        return np.concatenate([np.asarray(each) for each in taken])
    words = [
        (own, slice(start, start + count))
        for own in runs
        for start, count in zip(own.starts[:, 0], own.counts[:, 0], strict=True)
    ]
    vectors = np.concatenate([own.vectors[run] for own, run in words])
    return Tokens.of(vectors, [own.pieces[run] for own, run in words])


def as_array(values: Any) -> Any:
    """Convert what NumPy cannot read as it is: tensors, sparse matrices and columns of vectors."""
    torch = sys.modules.get("torch")
    if torch and isinstance(values, torch.Tensor):
        values = values.detach().cpu().to_dense()
        known = values.is_complex() or values.dtype in (torch.float16, torch.float64)
        return (values if known else values.float()).numpy(force=True)
    if hasattr(values, "toarray"):
        return values.toarray()
    if np.ma.is_masked(values):
        raise ValueError("some are masked")
    if not isinstance(values, list | tuple):
        values = np.asarray(values)
        if values.dtype != object or values.ndim != 1:
            return values
    return [each if np.isscalar(each) else as_array(each) for each in values]


def dense(values: Any) -> Vectors:
    """Return the values as a float32 array, or float16 if they are that. Copy only if needed."""
    array = np.asarray(as_array(values))
    if np.iscomplexobj(array):
        raise TypeError("they are complex")
    with np.errstate(over="ignore"):
        dtype = np.float16 if array.dtype == np.float16 else np.float32
        vectors: Vectors = np.require(array, dtype, ["C", "A"])
    return vectors


def is_sparse(values: Any) -> bool:
    return hasattr(values, "tocsc")


def columns_of(table: Any, columns: Any) -> Vectors:
    """Return some columns of a dense or sparse table, as a dense one."""
    return dense(table[:, columns])


def joined_parts(parts: Sequence[Part], tables: Iterable[Any]) -> Vectors:
    """Return some heads or neurons side by side, given the table of each one's whole layer."""
    pairs = zip(tables, parts, strict=True)
    return np.hstack([columns_of(table, part.columns) for table, part in pairs])


def widened(vectors: Vectors) -> Iterator[Vectors]:
    """Yield the rows in float32, some at a time. They may be read-only."""
    size = max(1, PART_VALUES // vectors.shape[1])
    for start in range(0, max(1, len(vectors)), size):
        yield vectors[start : start + size].astype(np.float32, copy=False)


def as_table(name: str, values: Any, rows: int | None = None) -> Vectors:
    """Return the values as a `dense` table, and refuse all but finite numbers [rows, width]."""
    try:
        vectors = dense(values)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(f"{name} must be a dense table of real numbers: {error}") from None
    if vectors.ndim != 2 or rows not in (None, len(vectors)) or not vectors.shape[1]:
        need = "it needs shape (rows" if rows is None else f"{rows} labels need shape ({rows}"
        raise InputError(f"{name} has shape {vectors.shape}, but {need}, width)")
    if not all(np.isfinite(part).all() for part in widened(vectors)):
        row, column = np.unravel_index(np.isfinite(vectors).argmin(), vectors.shape)
        raise InputError(
            f"{name} has {np.asarray(as_array(values))[row, column]} at row {row}, column "
            f"{column}; every value must be a finite float32"
        )
    return vectors


def identify_vectors(name: str, values: Any, rows: int, encoder: str) -> Representation:
    """Check the vectors and name them by their content. No copy is kept, to save memory."""
    vectors = as_table(name, values, rows)
    return Representation(encoder, joint_hash(widened(vectors)), vectors.shape[1])
