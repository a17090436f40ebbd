"""A training set on its principal axes, along which a penalised linear problem nearly separates.

It is n rows of r coordinates, the last of which is 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import pad

from probing.training.inputs import BATCH_ROWS, Table, batches, distinct, mean_of

MOST_COPIED = 2**25  # numbers
_NUMBERS_AT_ONCE = 2**21  # the allocator keeps what a batch took, beside the decomposition
_BAND = 128  # rows of a Gram matrix that are summed at once


@dataclass(frozen=True)
class Axes:
    """The r orthonormal directions that span the centred rows, and so any penalised solution."""

    mean: Tensor  # [width]
    directions: Tensor  # [r, width]
    scatter: Tensor  # [r]: the rows' sum of squares along each

    def original(self, weights: Tensor, biases: Tensor) -> tuple[Tensor, Tensor]:
        """Convert weights [..., r] on the axes, and their biases, to the table's own columns."""
        weights = weights.to(self.directions.dtype) @ self.directions
        return weights.float(), (biases - weights.double() @ self.mean.double()).float()


def principal_axes(table: Table, examples: Tensor, dtype: torch.dtype) -> Axes:
    """Return the principal axes, from the smaller of the rows' and the columns' Gram matrices."""
    mean = mean_of(table, examples)
    if len(examples) < table.width:
        rows = table[examples].sub_(mean).double()  # division by a small scatter magnifies errors
        scatter, left = torch.linalg.eigh(rows @ rows.T)
        kept = scatter > scatter[-1] * 1e-13
        directions = (left[:, kept] / scatter[kept].sqrt()).T @ rows
        return Axes(mean, directions.to(dtype), scatter[kept].to(dtype))
    parts = examples.split(min(BATCH_ROWS, max(_BAND, _NUMBERS_AT_ONCE // table.width)))
    centred = (table[some].sub_(mean).to(dtype) for some in parts)
    scatter, right = torch.linalg.eigh(products(centred))
    return Axes(mean, right.T, scatter.clamp(min=0))


def products(parts: Iterator[Tensor]) -> Tensor:
    """Return the sum of the rows' outer products. By symmetry, only lower bands are computed."""
    first = next(parts)
    width = first.shape[1]
    sums, bands = first.new_zeros(width, width), range(width, 0, -_BAND)
    for part in chain([first], parts):
        for end in bands:
            band = slice(max(0, end - _BAND), end)
            sums[band, :end].addmm_(part[:, band].T, part[:, :end])
    for end in bands:  # mirrored in place, since a copy may take as much memory as the rows
        start = max(0, end - _BAND)
        sums[:start, start:end] = sums[start:end, :start].T
    return sums


class Copied:
    """Training rows that are rotated onto the axes once, and kept."""

    def __init__(self, table: Table, examples: Tensor, axes: Axes) -> None:
        self.scatter = pad(axes.scatter, (0, 1), value=len(examples))  # each axis's sum of squares
        self._rows = axes.mean.new_ones(len(examples), len(self.scatter))
        for part, into in zip(batches(table, examples), self._rows.split(BATCH_ROWS), strict=True):
            into[:, :-1] = part.sub_(axes.mean) @ axes.directions.T

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, chosen: Tensor) -> Tensor:
        return self._rows.index_select(0, chosen)

    def logits(self, weights: Tensor) -> Tensor:
        """Return logits [label sets, outputs, rows] for weights [label sets, outputs, axes]."""
        return weights @ self._rows.T

    def sums(self, shares: Tensor) -> Tensor:
        """Return the sums [L, K, r] of the rows, each weighted by its share [L, K, n]."""
        return shares @ self._rows

    def products(self, chosen: Tensor, shares: Tensor, width: int) -> Tensor:
        """Return the sum of the chosen rows' weighted outer products, on the last `width` axes."""
        rows = self._rows[:, -width:]
        return products(rows.index_select(0, some).mul_(by) for some, by in _roots(chosen, shares))


class Streamed:
    """Training rows that are too many to copy, so that the weights are rotated instead.

    Half of the rows are held and the rest read at each use, which leaves room for the descent.
    """

    def __init__(self, table: Table, examples: Tensor, axes: Axes) -> None:
        self.scatter = pad(axes.scatter, (0, 1), value=len(examples))
        self._table, self._examples, self._axes = table, examples, axes
        self._parts = examples.split(BATCH_ROWS)
        self._held = [self._read(part) for part in self._parts[: len(self._parts) // 2]]

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, chosen: Tensor) -> Tensor:
        return pad(self._read(self._examples[chosen]) @ self._axes.directions.T, (0, 1), value=1)

    def logits(self, weights: Tensor) -> Tensor:
        turned = weights[..., :-1] @ self._axes.directions
        logits = weights.new_empty(*weights.shape[:2], len(self))
        for into, block in zip(logits.split(BATCH_ROWS, 2), self._blocks(), strict=True):
            torch.add(turned @ block.T, weights[..., -1:], out=into)
        return logits

    def sums(self, shares: Tensor) -> Tensor:
        sums = shares.new_zeros(*shares.shape[:2], self._table.width)
        for own, block in zip(shares.split(BATCH_ROWS, 2), self._blocks(), strict=True):
            sums += own @ block
        return torch.cat([sums @ self._axes.directions.T, shares.sum(2, keepdim=True)], 2)

    def products(self, chosen: Tensor, shares: Tensor, width: int) -> Tensor:
        unturned = products(
            pad(self._read(some), (0, 1), value=1).mul_(by)
            for some, by in _roots(self._examples[chosen], shares)
        )
        turn = pad(self._axes.directions, (0, 1, 0, 1))[-width:]
        turn[-1, -1] = 1
        return turn @ unturned @ turn.T

    def _read(self, examples: Tensor) -> Tensor:
        return self._table[examples].sub_(self._axes.mean)

    def _blocks(self) -> Iterator[Tensor]:
        yield from self._held
        yield from map(self._read, self._parts[len(self._held) :])


class Repeated:
    """Training rows that many examples share, as under a type control. Each is multiplied once."""

    def __init__(self, rows: Copied | Streamed, places: Tensor) -> None:
        self._rows, self._places = rows, places
        self.scatter = pad(rows.scatter[:-1], (0, 1), value=len(places))

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, chosen: Tensor) -> Tensor:
        return self._rows[self._places[chosen]]

    def logits(self, weights: Tensor) -> Tensor:
        return self._rows.logits(weights).gather(2, self._places.expand(*weights.shape[:2], -1))

    def sums(self, shares: Tensor) -> Tensor:
        return self._rows.sums(self._by_row(self._places, shares))

    def products(self, chosen: Tensor, shares: Tensor, width: int) -> Tensor:
        places = self._places[chosen]
        used = places.unique()
        return self._rows.products(used, self._by_row(places, shares)[used], width)

    def _by_row(self, places: Tensor, shares: Tensor) -> Tensor:
        # In float64, since a common word's thousands of shares all but cancel.
        totals = shares.new_zeros(*shares.shape[:-1], len(self._rows), dtype=torch.float64)
        return totals.scatter_add_(-1, places.expand_as(shares), shares.double()).float()


TrainRows = Copied | Streamed | Repeated


def rows_of(table: Table, examples: Tensor, axes: Axes) -> TrainRows:
    def held(chosen: Tensor) -> Copied | Streamed:
        kind = Copied if len(chosen) * len(axes.scatter) <= MOST_COPIED else Streamed
        return kind(table, chosen, axes)

    some, places = distinct(table, examples)
    return Repeated(held(some), places) if 2 * len(some) <= len(examples) else held(examples)


def _roots(chosen: Tensor, shares: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    return zip(chosen.split(BATCH_ROWS), shares.sqrt()[:, None].split(BATCH_ROWS), strict=True)
