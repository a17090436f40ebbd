"""The principal axes and large products that a permutation test needs, on any device."""

from typing import Any, NamedTuple

import numpy as np

from probing.core.examples import Floats, Ints


class Decomposed(NamedTuple):
    """The centred vectors of the first n examples, with their principal axes, the largest last."""

    rows: Floats  # [n, width]
    directions: Floats  # [r, width]
    variances: Floats  # [r]: the sum of squares along each


class Algebra:
    """The large products of a test, by NumPy. A subclass does them on a GPU."""

    def hold(self, table: Floats) -> Any:
        """Return a table in the form in which it is best multiplied many times."""
        return table

    def product(self, left: Any, right: Any) -> Floats:
        return np.asarray(left @ right)

    def gram_axes(self, table: Any) -> tuple[Floats, Floats]:
        """Return the rising eigenvalues of table' table, and its eigenvectors as columns."""
        return np.linalg.eigh(table.T @ table)


NUMPY = Algebra()


def principal_axes(inputs: Floats, algebra: Algebra = NUMPY) -> tuple[Floats, Floats]:
    """Return the left singular vectors [n, r] and the squared singular values."""
    wide = inputs.shape[1] > len(inputs)
    variances, axes = algebra.gram_axes(inputs.T if wide else inputs)
    if not wide:
        return left_axes(inputs, axes, variances, algebra)
    first = _rounding_axes(inputs, variances)
    return axes[:, first:], variances[first:]


def left_axes(
    inputs: Floats, right: Floats, variances: Floats, algebra: Algebra
) -> tuple[Floats, Floats]:
    """Return the same from the right singular vectors [width, r]."""
    first = _rounding_axes(inputs, variances)
    left = algebra.product(inputs, right[:, first:])
    left /= np.sqrt(variances[first:])
    return left, variances[first:]


def _rounding_axes(inputs: Floats, variances: Floats) -> int:
    """Return how many of these rising variances are mere rounding."""
    return int(np.sum(variances <= (1e-6 if inputs.dtype == np.float32 else 1e-12) * variances[-1]))


def highest_by_group(values: Floats, groups: Ints) -> Floats:
    """Return the highest value of each group, for groups that are numbered from 0."""
    highest = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(highest, groups, values)
    return highest
