"""Erasing a concept by LEACE (Belrose et al. 2023), or as many random directions."""

import copy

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
    """The running sums from which an eraser is fitted. Their size does not grow with the data.

    The `concept` gives every example a class, or -1; or numbers, NaN where it has none.
    """

    def __init__(self, width: int, concept: Labels) -> None:
        self._concept = own = torch.tensor(concept)
        self._of_classes = are_classes(concept)
        if self._of_classes:
            self._columns = int(own.max()) + 1
            rank = self._columns - 1
        else:  # only the numbers' span matters, and `_SMALLEST` needs a scale
            centred = own.double() - own.double().nanmean(0)
            self._concept = centred / centred.square().nanmean(0).sqrt().clamp(min=1e-300)
            self._columns = rank = own.shape[1]
        if rank >= width:
            raise InputError(
                f"the labels to erase take {rank:,} directions, and the vectors have only "
                f"{width:,}, so nothing would be left. Erase coarser labels, or in wider vectors"
            )
        self._width = width
        self._sums: LeaceFitter | None = None  # made on the device of the first vectors

    def columns(self, examples: Tensor) -> Tensor:
        """Return the concept's indicators or numbers and a weight; zeros where it is missing."""
        own = self._concept[examples.cpu()]
        if self._of_classes:
            own = own[:, None]
            own = torch.where(own < 0, torch.nan, own == torch.arange(self._columns))
        known = own.isfinite().all(1, keepdim=True)
        return torch.cat([own.nan_to_num() * known, known], 1).double()

    def add(self, vectors: Tensor, columns: Tensor) -> None:
        """Add vectors to the sums. Weighted `columns` make the eraser guard the weighted mean."""
        if not len(vectors):
            return
        if self._sums is None:
            # Apple's GPUs lack float64. The library's defaults would leave a trace of the concept.
            self._sums = LeaceFitter(
                self._width, self._columns + 1, dtype=torch.float64,
                device="cpu" if vectors.is_mps else vectors.device,
                constrain_cov_trace=False, shrinkage=False, svd_tol=_SMALLEST,
            )  # fmt: skip
        device = self._sums.mean_x.device
        self._sums.update(vectors.to(device), columns.to(device))

    def covariances(self) -> tuple[Tensor, Tensor]:
        """Return the vectors' covariance as it is, and shrunk as the eraser takes it.

        With about as many rows as columns, the plain estimate would fill held-out vectors with
        noise. The concept is erased exactly under any estimate.
        """
        assert self._sums is not None
        shrunk = (plain := self._sums.sigma_xx).clone()
        shrunk.diagonal().mul_(1 + self._width / int(self._sums.n))
        return plain, shrunk

    def eraser(self) -> LeaceEraser:
        """Return the eraser, on the CPU.

        It erases nothing if no two examples were seen to differ in the concept.
        """
        none = torch.zeros(0, self._width)
        if self._sums is None:
            return LeaceEraser(none.T, none, torch.zeros(self._width))
        sums = copy.copy(self._sums)
        means, products = sums.mean_z, sums.sigma_xz_
        if sums.n < 2 or not means[-1]:
            return LeaceEraser(none.T, none, sums.mean_x.float().cpu())
        # The covariance with the concept among the examples that have it.
        sums.sigma_xz_ = (products[:, :-1] - products[:, -1:] * means[:-1] / means[-1]) / means[-1]
        sums.sigma_xx_ = self.covariances()[1] * (sums.n - 1)
        found = sums.eraser
        used = found.proj_right.any(1)
        parts = found.proj_left[:, used], found.proj_right[used], found.bias
        return LeaceEraser(*(each.float().cpu() for each in parts))


def on_device(eraser: LeaceEraser, device: torch.device) -> LeaceEraser:
    return LeaceEraser(*(each.to(device) for each in vars(eraser).values()))
