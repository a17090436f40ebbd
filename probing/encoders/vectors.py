"""A caller's own vectors, in any container, as a checked table."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from probing.core.spec import Representation, joint_hash
from probing.encoders.reading import Vectors
from probing.errors import InputError

PART_VALUES = 2**20  # that are widened at once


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
