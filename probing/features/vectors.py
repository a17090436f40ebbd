"""A caller's own vectors, in any container, as a checked table."""

import sys
from typing import Any

import numpy as np

from probing.errors import InputError
from probing.features.reading import Vectors


def as_array(values: Any) -> Any:
    """What NumPy cannot read as it is: tensors, sparse matrices, and columns that hold vectors."""
    torch = sys.modules.get("torch")
    if torch and isinstance(values, torch.Tensor):
        values = values.detach().cpu().to_dense()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    if hasattr(values, "toarray"):
        return values.toarray()
    if isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object):
        return [each if np.isscalar(each) else as_array(each) for each in values]
    return values


def as_table(name: str, values: Any, rows: int | None = None) -> Vectors:
    """[rows, width] in float32, without a copy if it is that already."""
    try:
        values = as_array(values)
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        with np.errstate(over="ignore"):
            vectors = np.require(values, np.float32, ["C", "W", "E"])
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a dense table of real numbers: {error}") from None
    if vectors.ndim != 2 or rows not in (None, len(vectors)) or not vectors.shape[1]:
        need = "it needs shape (rows" if rows is None else f"{rows} labels need shape ({rows}"
        raise InputError(f"{name} has shape {vectors.shape}, but {need}, width)")
    if not (finite := np.isfinite(vectors)).all():
        row, column = np.unravel_index(finite.argmin(), finite.shape)
        raise InputError(
            f"{name} has {np.asarray(values)[row, column]} at row {row}, column {column}; "
            "every value must be a finite float32"
        )
    return vectors
