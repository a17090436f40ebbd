"""A probe's inputs: rows on demand, as float32, so that no table is copied to be transformed."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from probing.core.controls.random_vectors import RandomVectors
from probing.core.spec import Representation
from probing.encoders.vectors import Held, Tokens, as_table, dense, is_sparse, joined_parts, widened
from probing.errors import InputError

BATCH_ROWS = 2048
BATCH_VALUES = 2**25  # of rows that are wide enough for this to be the lower limit
# A column whose spread is below this share of its mean varies by float32's rounding alone.
_ROUNDING = 2.5e-7


class Table(Hashable, Protocol):
    @property
    def width(self) -> int: ...

    def __getitem__(self, examples: Tensor) -> Tensor:
        """Return the examples' rows [n, width], in memory of their own."""
        ...


def shared(array: np.ndarray) -> Tensor:
    """Return a tensor in the array's own memory, so that a memory map stays one."""
    with warnings.catch_warnings():  # nothing writes to it
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def batches(table: Table, examples: Tensor) -> Iterator[Tensor]:
    return (table[part] for part in examples.split(BATCH_ROWS))


def rows_at_once(table: Table) -> int:
    """Return how many rows to read at once, which is fewer for wide rows or many tokens."""
    source = untransformed(table)
    tokens = int(source.counts.max()) if isinstance(source, Padded) else 1
    return max(1, min(BATCH_ROWS, BATCH_VALUES // (tokens * table.width)))


@dataclass(frozen=True, eq=False)
class Gathered:
    """A table that looks up each example's words in one or several arrays, and joins them."""

    arrays: Sequence[Tensor]  # [W, width] each, in float32 or half precision
    rows: Tensor  # [N, 1], or [N, 2] where an input joins two words

    @property
    def width(self) -> int:
        return sum(array.shape[1] for array in self.arrays) * self.rows.shape[1]

    def __getitem__(self, examples: Tensor) -> Tensor:
        words = self.rows.index_select(0, examples).view(-1)
        parts = [array.index_select(0, words) for array in self.arrays]
        return (torch.cat(parts, 1) if len(parts) > 1 else parts[0]).view(-1, self.width).float()


@dataclass(frozen=True, eq=False)
class Padded:
    """A table like `Gathered` with an axis of tokens, [n, longest, width], padded with NaN."""

    arrays: Sequence[Tensor]  # [T, width] each
    starts: Tensor  # [N, runs]
    counts: Tensor  # [N, runs]

    @property
    def width(self) -> int:
        return sum(array.shape[1] for array in self.arrays) * self.starts.shape[1]

    def __getitem__(self, examples: Tensor) -> Tensor:
        counts = self.counts[examples][:, None]
        steps = torch.arange(int(counts.max()), device=counts.device)[:, None]
        real = steps < counts  # [n, longest, runs]
        tokens = (self.starts[examples][:, None] + steps)[real]
        found = torch.cat([array.index_select(0, tokens) for array in self.arrays], 1).float()
        padded = found.new_full((*real.shape, found.shape[1]), torch.nan)
        return padded.index_put_((real,), found).flatten(2)


@dataclass(frozen=True, eq=False)
class Redrawn:
    """Random vectors that are too many to keep, drawn again whenever they are read."""

    vectors: RandomVectors
    rows: Tensor  # as in Gathered, on the CPU

    @property
    def width(self) -> int:
        return self.vectors.width * self.rows.shape[1]

    def __getitem__(self, examples: Tensor) -> Tensor:
        words = self.rows[examples].view(-1).numpy()
        return torch.from_numpy(self.vectors.rows(words)).view(-1, self.width)


def located(table: Table, examples: Tensor) -> tuple[Tensor, Tensor]:
    """Return a contiguous float32 array and the examples' rows in it, copying only if needed."""
    if isinstance(table, Gathered) and len(table.arrays) == table.rows.shape[1] == 1:
        array = table.arrays[0]
        if array.dtype == torch.float32 and array.is_contiguous():
            return array, table.rows[examples, 0]
    return table[examples].float().contiguous(), torch.arange(len(examples))


@dataclass(frozen=True, eq=False)
class Standardised:
    source: Table
    mean: Tensor
    factor: Tensor  # 1 / standard deviation; 0 for a column that is constant in training

    @property
    def width(self) -> int:
        return self.source.width

    def __getitem__(self, examples: Tensor) -> Tensor:
        return self.source[examples].sub_(self.mean).mul_(self.factor)


@dataclass(frozen=True, eq=False)
class Erased:
    source: Table
    eraser: Callable[[Tensor], Tensor]

    @property
    def width(self) -> int:
        return self.source.width

    def __getitem__(self, examples: Tensor) -> Tensor:
        return self.eraser(self.source[examples])


def untransformed(table: Table) -> Table:
    return untransformed(table.source) if isinstance(table, Standardised | Erased) else table


def distinct(table: Table, examples: Tensor) -> tuple[Tensor, Tensor]:
    """Return one example for each distinct row, and each example's place among those rows."""
    source, own = untransformed(table), torch.arange(len(examples), device=examples.device)
    if not isinstance(source, Gathered | Redrawn) or source.rows.shape[1] > 1:
        return examples, own
    rows, places = source.rows[examples, 0].unique(return_inverse=True)
    return examples[torch.zeros_like(rows).scatter_reduce_(0, places, own, "amax")], places


def mean_of(table: Table, examples: Tensor) -> Tensor:
    """Return the mean row. It sums differences from one row, so a constant column's is exact."""
    first = table[examples[:1]]
    total = torch.zeros(table.width, dtype=torch.float64)
    for part in batches(table, examples):
        total += part.sub_(first).sum(0).cpu()
    return (first[0].cpu() + total / len(examples)).to(first)


def standardised(table: Table, train: Tensor, *, centred: bool = True) -> Standardised:
    """Return the table with a mean square of 1 in each column on train, about its mean or 0."""
    mean, variance = (_token_moments if isinstance(table, Padded) else _moments)(table, train)
    if not centred:
        mean, variance = torch.zeros_like(mean), variance + mean.cpu().double().square()
    spread = variance.sqrt().to(mean)
    return Standardised(table, mean, torch.where(varying(mean, spread), 1 / spread, 0))


def varying(mean: Tensor, spread: Tensor) -> Tensor:
    """Return whether each column varies by more than float32's rounding."""
    return spread > (_ROUNDING * mean.abs()).clamp(min=torch.finfo(torch.float32).tiny)


def _moments(table: Table, train: Tensor) -> tuple[Tensor, Tensor]:
    # A list of each batch's sums would pin the freed batches in the heap, a whole table's worth.
    mean, squares = mean_of(table, train), torch.zeros(table.width, dtype=torch.float64)
    for part in batches(table, train):
        part.sub_(mean)
        centred = part.cpu() if part.is_mps else part  # mps lacks float64
        squares += centred.double().square_().sum(0).cpu()
    return mean, squares / len(train)


def _token_moments(table: Table, train: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and variance of all training tokens, summed as differences from the first."""
    first, sums = table[train[:1]][0, 0], torch.zeros(3, table.width, dtype=torch.float64)
    for some in train.split(rows_at_once(table)):
        part = table[some].sub_(first).flatten(0, 1)
        own = (~part.isnan()).sum(0).to(part), part.nansum(0), part.square_().nansum(0)
        sums += torch.stack(own).cpu()
    shift, square = sums[1:] / sums[0]
    return first + shift.to(first), (square - shift**2).clamp(min=0)


def layer_key(vectors: Representation) -> str:
    """Return the key, as text, under which a caller's dict of layers holds these vectors."""
    return vectors.encoder if vectors.layer is None else str(vectors.layer)


def chosen_columns(vectors: Representation, inputs: Any) -> Any:
    """Return the columns that a probe on some heads or neurons reads, out of whole layers."""
    parts, width = vectors.parts, np.prod(getattr(inputs, "shape", (0, 0))[1:])
    if not (
        parts and (isinstance(inputs, Mapping) or width == parts[0].vectors.width != vectors.width)
    ):
        return inputs
    tables = {str(key): each for key, each in inputs.items()} if isinstance(inputs, Mapping) else {}
    found = []
    for part in parts:
        layer = layer_key(part.vectors)
        table = tables.get(layer) if tables or parts[1:] else inputs
        if table is not None:
            table = table.tocsc() if is_sparse(table) else dense(table).reshape(len(table), -1)
        if table is None or table.shape[1] != part.vectors.width:
            raise InputError(
                f"this probe needs a dict of whole layers, with {part.vectors.width:,} columns "
                f"under {layer!r}; or else the {vectors.width:,} columns that it reads"
            )
        found.append(table)
    return joined_parts(parts, found)


def own_vectors(inputs: Any, *, by_token: bool) -> Held:
    """Check a user's vectors. Return a table, or `Tokens` if given or asked for `by_token`."""
    if isinstance(inputs, Tokens):
        return inputs
    if not by_token:
        return as_table("the input", inputs)
    rows = [as_table(f"row {at}, a table of tokens,", each) for at, each in enumerate(inputs)]
    if len({row.shape[1] for row in rows}) != 1:
        raise InputError("this probe needs a table of tokens for each row, all of one width")
    return Tokens.of(np.concatenate(rows), [[*map(str, range(len(row)))] for row in rows])


def tensors(layers: Sequence[Held], width: int) -> Iterator[Tensor]:
    """Yield the joined `layers` in batches. `width` is that of one word or span in one layer."""
    first = layers[0]
    if isinstance(first, Tokens):
        arrays = [shared(each.vectors) for each in layers if isinstance(each, Tokens)]
        table = Padded(arrays, shared(first.starts), shared(first.counts))
        return (table[some] for some in torch.arange(len(first)).split(rows_at_once(table)))
    if layers[1:]:
        by_span = [np.reshape(np.asarray(each), (len(first), -1, width)) for each in layers]
        first = np.stack(by_span, 2).reshape(len(first), -1)
    return map(torch.tensor, widened(first))
