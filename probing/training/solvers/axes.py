"""The principal axes of a training set, along which a penalised linear problem nearly separates."""

from dataclasses import dataclass

import torch
from torch import Tensor

from probing.training.tables import BATCH_ROWS, Table, batches, mean_of


@dataclass(frozen=True)
class Axes:
    """r orthonormal directions that span the centred rows, and so any penalised solution."""

    mean: Tensor  # [width]
    directions: Tensor  # [r, width]
    scatter: Tensor  # [r]: the rows' sum of squares along each

    def original(self, weights: Tensor, biases: Tensor) -> tuple[Tensor, Tensor]:
        """Weights [..., r] on the axes as weights on the table's own columns, and their biases."""
        weights = weights.to(self.directions.dtype) @ self.directions
        return weights.float(), (biases - weights.double() @ self.mean.double()).float()


def principal_axes(table: Table, examples: Tensor, dtype: torch.dtype) -> Axes:
    """From the smaller of the rows' and the columns' matrix of products, taken in `dtype`."""
    mean = mean_of(table, examples)
    if len(examples) < table.width:
        rows = table[examples].sub_(mean).double()  # division by a small scatter magnifies errors
        scatter, left = torch.linalg.eigh(rows @ rows.T)
        kept = scatter > scatter[-1] * 1e-13
        directions = (left[:, kept] / scatter[kept].sqrt()).T @ rows
        return Axes(mean, directions.to(dtype), scatter[kept].to(dtype))
    products = mean.new_zeros(table.width, table.width, dtype=dtype)
    for part in batches(table, examples):
        centred = part.sub_(mean).to(dtype)
        products.addmm_(centred.T, centred)
    scatter, right = torch.linalg.eigh(products)
    return Axes(mean, right.T, scatter.clamp(min=0))


def rotated(table: Table, examples: Tensor, axes: Axes) -> Tensor:
    """[n, r + 1]: the rows along the axes, and a column of ones. The one copy of the table."""
    columns = axes.mean.new_ones(len(axes.scatter) + 1, len(examples))  # products are faster so
    for part, into in zip(batches(table, examples), columns.split(BATCH_ROWS, 1), strict=True):
        into[:-1] = axes.directions @ part.sub_(axes.mean).T
    return columns.T
