"""Vectors to score: a table's column of lists of numbers, or the rows of a .npy file."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probing.corpus.tables.raw_table import RawTable
from probing.corpus.tables.table_input import PartSize, TableFile, Unreadable
from probing.errors import InputError

ARRAY = "vectors"  # the one column of a .npy file


def array_parts(file: TableFile, size: PartSize) -> Iterator[RawTable]:
    """Yield the rows of a .npy file in parts, as a table of the column `ARRAY`."""
    array = _mapped(file)
    if array.ndim < 2 or not array.size:
        raise InputError(f"{file.path} has shape {array.shape}, but it needs shape (rows, width)")
    rows = max(1, min(size.rows, size.characters // array[0].nbytes))
    for start in range(0, len(array), rows):
        # Pages that were read count as the process's memory until their map is closed.
        part = np.array(_mapped(file)[start : start + rows])
        yield RawTable(file, range(start + 1, start + len(part) + 1), {ARRAY: list(part)})


def vectors_of(
    table: RawTable, name: str, *, by_token: bool = False
) -> list[NDArray[np.float32] | None]:
    """Return each row's vector or, `by_token`, its [tokens, width]. An empty cell gives None."""
    found: list[NDArray[np.float32] | None] = []
    for row, cell in enumerate(table.columns[name]):
        try:
            found.append(_vector(cell, by_token))
        except InputError as error:
            raise table.error(row, f"{name} {error}") from None
    return found


def _mapped(file: TableFile) -> NDArray[Any]:
    if file.is_packed:
        raise InputError(f"{file.path}: a packed array cannot be read in parts; unpack it")
    with file.explained_errors(), file.read_errors():
        array: NDArray[Any] = np.lib.format.open_memmap(file.path, mode="r")
    return array


def _vector(cell: Any, by_token: bool) -> NDArray[np.float32] | None:
    if isinstance(cell, Unreadable):
        raise InputError(cell.cause)
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return None
    try:
        values = np.asarray(_numbers(cell) if isinstance(cell, str) else cell)
    except (ValueError, RecursionError):
        values = np.array(None)
    if values.dtype.kind not in "biuf" or values.ndim != 1 + by_token:
        needed = "a list of numbers for each token" if by_token else "a list of numbers"
        raise InputError(f"holds {cell!r:.60}, but this probe needs {needed}")
    with np.errstate(over="ignore"):
        vector = values.astype(np.float32, copy=False)
    if not (finite := np.isfinite(vector)).all():
        raise InputError(f"has {values[~finite][0]}, but every value must be a finite float32")
    return vector


def _numbers(text: str) -> Any:
    """Parse a list as JSON has it, or as NumPy prints it, with spaces between the numbers."""
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        inner = text.strip().strip("[]()")
        return [float(each) for each in inner.split("," if "," in inner else None)]
