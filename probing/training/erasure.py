"""Erasing a concept by LEACE (Belrose et al. 2023), or as many random directions."""

import copy

import torch
from concept_erasure import LeaceEraser, LeaceFitter
from torch import Tensor

from probing.errors import InputError
from probing.examples import Labels
from probing.streams import Stream

_SMALLEST = 1e-9  # covariance between a whitened direction and the concept that is not rounding


class EraserFit:
    """Running sums over training vectors, whose size does not grow with their number.

    `concept` gives each example a class, or -1; or numbers, NaN where it has none.
    """

    def __init__(self, width: int, concept: Labels) -> None:
        self._concept = torch.tensor(concept)
        if concept.ndim == 2:  # only their span matters, and `_SMALLEST` needs a scale
            centred = self._concept.double() - self._concept.double().nanmean(0)
            self._concept = centred / centred.square().nanmean(0).sqrt().clamp(min=1e-300)
        self._columns = concept.shape[1] if concept.ndim == 2 else int(concept.max()) + 1
        if (rank := self._columns - (concept.ndim == 1)) >= width:
            raise InputError(
                f"the labels to erase take {rank:,} directions, and the vectors have only "
                f"{width:,}, so nothing would be left. Erase coarser labels"
            )
        # The library's defaults would leave a trace of the concept.
        self._sums = LeaceFitter(
            width, self._columns + 1, dtype=torch.float64, constrain_cov_trace=False,
            shrinkage=False, svd_tol=_SMALLEST,
        )  # fmt: skip

    def columns(self, examples: Tensor) -> Tensor:
        """[n, K + 1]: indicators or numbers, and then a weight. Zeros if an example has none."""
        own = self._concept[examples.cpu()]
        if own.ndim == 1:
            own = torch.where(
                own[:, None] < 0, torch.nan, own[:, None] == torch.arange(self._columns)
            )
        known = own.isfinite().all(1, keepdim=True)
        return torch.cat([own.nan_to_num() * known, known], 1).double()

    def add(self, vectors: Tensor, columns: Tensor) -> None:
        """`columns` may be weighted, as for a word's pieces: then the weighted mean is guarded."""
        if len(vectors):
            self._sums.update(vectors.cpu(), columns)

    def eraser(self, seed: int | None = None) -> LeaceEraser:
        """With a `seed`, of random directions: as many, and erased in the same way."""
        sums = self._sums
        if not sums.mean_z[-1] or sums.n < 2:
            raise InputError("no training example has one of the labels to erase")
        # The covariance with the concept among the examples that have it.
        covariance = sums.sigma_xz_[:, :-1] - sums.sigma_xz_[:, -1:] * self._concept_mean
        found = self._of(covariance / sums.mean_z[-1])
        if seed is None or not (rank := len(found.proj_right)):
            return found
        # Uniform in the whitened space, where LEACE projects orthogonally.
        scatter, draw = self._scatter(), Stream.ERASED.generator(seed)
        scatter.diagonal().add_(1e-12 * scatter.trace())
        noise = torch.from_numpy(draw.standard_normal((sums.x_dim, rank)))
        return self._of(torch.linalg.cholesky(scatter) @ noise * sums.n.sqrt())

    @property
    def _concept_mean(self) -> Tensor:
        mean: Tensor = self._sums.mean_z
        return mean[:-1] / mean[-1]

    def _scatter(self) -> Tensor:
        """Shrunk towards its diagonal. With about as many rows as columns, the plain estimate
        would fill held-out vectors with noise. The concept is erased exactly under any estimate.
        """
        scatter: Tensor = self._sums.sigma_xx_.clone()
        scatter.diagonal().mul_(1 + self._sums.x_dim / int(self._sums.n))
        return scatter

    def _of(self, covariance: Tensor) -> LeaceEraser:
        sums = copy.copy(self._sums)
        sums.sigma_xx_, sums.sigma_xz_ = self._scatter(), covariance
        found = sums.eraser
        used = found.proj_right.any(1)
        parts = found.proj_left[:, used], found.proj_right[used], found.bias
        return LeaceEraser(*(each.float() for each in parts))


def on_device(eraser: LeaceEraser, device: torch.device) -> LeaceEraser:
    return LeaceEraser(*(each.to(device) for each in vars(eraser).values()))
