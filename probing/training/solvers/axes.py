"""The principal axes of a training set, along which a penalised linear problem nearly separates."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

from probing.training.tables import Table, batches, mean_of

_BAND = 128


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
    centred = (part.sub_(mean).to(dtype) for part in batches(table, examples))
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
    return sums.tril_() + sums.tril(-1).T
