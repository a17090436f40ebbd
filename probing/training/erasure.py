"""Erasing a concept by LEACE (Belrose et al. 2023), or as many random directions."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from concept_erasure import LeaceEraser, LeaceFitter
from torch import Tensor

from probing.core.examples import Ints, Labels, are_classes
from probing.core.streams import Stream
from probing.errors import InputError

_SMALLEST = 1e-9  # covariance between a whitened direction and the concept that is not rounding


def shuffled(concept: Labels, groups: Ints, train: Ints, seed: int | None) -> Labels:
    """Return the concept with its training labels shuffled, or unchanged if `seed` is None.

    The shuffled concept's directions are random, but arise as the real one's do.

    Where each group has one label, as a text's tokens have, groups swap theirs. Any label of
    texts points to where texts differ, and directions drawn among tokens would not.
    """
    if seed is None:
        return concept
    own, found = concept[train], concept.copy()
    _, first, group = np.unique(groups[train], return_index=True, return_inverse=True)
    if not np.array_equal(own[first][group], own, equal_nan=True):
        first = group = np.arange(len(train))
    found[train] = own[Stream.ERASED.generator(seed).permutation(first)][group]
    return found


class EraserFit:
    """The running sums from which erasers are fitted. Their size does not grow with the data.

    Each of the `concepts` gives every example a class, or -1; or numbers, NaN where it has none.
    """

    def __init__(self, width: int, concepts: Sequence[Labels]) -> None:
        self._concepts = own = torch.from_numpy(np.stack(concepts, 1))
        self._of_classes = are_classes(concepts[0])
        if self._of_classes:
            self._columns = int(own.max()) + 1
            rank = self._columns - 1
        else:  # only the numbers' span matters, and `_SMALLEST` needs a scale
            centred = own.double() - own.double().nanmean(0)
            self._concepts = centred / centred.square().nanmean(0).sqrt().clamp(min=1e-300)
            self._columns = rank = own.shape[2]
        if rank >= width:
            raise InputError(
                f"the labels to erase take {rank:,} directions, and the vectors have only "
                f"{width:,}, so nothing would be left. Erase coarser labels"
            )
        self._shape = width, len(concepts) * (self._columns + 1)
        self._sums: LeaceFitter | None = None  # made on the device of the first vectors

    def columns(self, examples: Tensor) -> Tensor:
        """Return each concept's indicators or numbers and a weight; zeros where it is missing."""
        own = self._concepts[examples.cpu()]
        if self._of_classes:
            own = own[..., None]
            own = torch.where(own < 0, torch.nan, own == torch.arange(self._columns))
        known = own.isfinite().all(2, keepdim=True)
        return torch.cat([own.nan_to_num() * known, known], 2).flatten(1).double()

    def add(self, vectors: Tensor, columns: Tensor) -> None:
        """Add vectors to the sums. Weighted `columns` make the eraser guard the weighted mean."""
        if not len(vectors):
            return
        if self._sums is None:
            # Apple's GPUs lack float64. The library's defaults would leave a trace of the concept.
            self._sums = LeaceFitter(
                *self._shape, dtype=torch.float64,
                device="cpu" if vectors.is_mps else vectors.device,
                constrain_cov_trace=False, shrinkage=False, svd_tol=_SMALLEST,
            )  # fmt: skip
        device = self._sums.mean_x.device
        self._sums.update(vectors.to(device), columns.to(device))

    def eraser(self, concept: int = 0) -> LeaceEraser:
        """Return a concept's eraser, on the CPU.

        It erases nothing if no two examples were seen to differ in the concept.
        """
        none = torch.zeros(0, self._shape[0])
        if self._sums is None:
            return LeaceEraser(none.T, none, torch.zeros(self._shape[0]))
        sums, size = copy.copy(self._sums), self._columns + 1
        own = slice(concept * size, (concept + 1) * size)
        means, products = sums.mean_z[own], sums.sigma_xz_[:, own]
        if sums.n < 2 or not means[-1]:
            return LeaceEraser(none.T, none, sums.mean_x.float().cpu())
        # The covariance with the concept among the examples that have it.
        sums.sigma_xz_ = (products[:, :-1] - products[:, -1:] * means[:-1] / means[-1]) / means[-1]
        # Shrunk towards its diagonal: with about as many rows as columns, the plain estimate would
        # fill held-out vectors with noise. The concept is erased exactly under any estimate.
        sums.sigma_xx_ = sums.sigma_xx_.clone()
        sums.sigma_xx_.diagonal().mul_(1 + sums.x_dim / int(sums.n))
        found = sums.eraser
        used = found.proj_right.any(1)
        parts = found.proj_left[:, used], found.proj_right[used], found.bias
        return LeaceEraser(*(each.float().cpu() for each in parts))


def on_device(eraser: LeaceEraser, device: torch.device) -> LeaceEraser:
    return LeaceEraser(*(each.to(device) for each in vars(eraser).values()))
