"""A loss's derivatives by the logits [L, K, n], for L label sets at once."""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

_LEAST = 1e-16  # of a probability; smaller ones give denormal products, which are slow


@dataclass(frozen=True)
class Binary:
    """The log loss of two classes. K is 1, and the logit is the log odds of the second class."""

    signs: Tensor  # [L, 1, n]: -1 where the label is the second class, else 1

    @classmethod
    def of(cls, labels: Tensor) -> Self:
        return cls(1 - 2 * labels[:, None].float())

    def __getitem__(self, label_sets: Tensor) -> Self:
        return type(self)(self.signs[label_sets])

    def prior_logits(self, counted: Tensor | None = None) -> Tensor:
        return ((1 - _mean(self.signs, counted)) / 2).logit()

    def derivatives(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Return the first derivative (probability less label), and what `curvature` needs."""
        wrong = (self.signs * logits).sigmoid_().clamp_(min=_LEAST)  # exact also where it is tiny
        return self.signs * wrong, torch.addcmul(wrong, wrong, wrong, value=-1)

    def curvature(self, second: Tensor, change: Tensor) -> Tensor:
        """Return the second derivative [L, 1, 1] along a change of the logits."""
        return (second * change).mul_(change).sum((1, 2), keepdim=True)

    def mean_curvature(self, second: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the eigenvalues [L, K, 1] and eigenvectors of the rows' mean Hessian by logits."""
        return second.mean(2, keepdim=True), None

    def own_curvature(self, second: Tensor) -> Tensor:
        """Return the second derivative [L, K, n] by each logit alone."""
        return second

    def centred(self, weights: Tensor) -> Tensor:
        """Return the weights without any part that changes no probability."""
        return weights


@dataclass(frozen=True)
class Multinomial:
    labels: Tensor  # [L, 1, n]
    classes: int

    @classmethod
    def of(cls, labels: Tensor, classes: int) -> Self:
        return cls(labels[:, None], classes)

    def __getitem__(self, label_sets: Tensor) -> Self:
        return type(self)(self.labels[label_sets], self.classes)

    def prior_logits(self, counted: Tensor | None = None) -> Tensor:
        counted = torch.ones_like(self.labels).float() if counted is None else counted
        counts = counted.new_zeros(len(counted), self.classes)
        logs = counts.scatter_add_(1, self.labels[:, 0], counted[:, 0]).log()
        return logs - logs.mean(1, keepdim=True)

    def derivatives(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = (logits - logits.amax(1, keepdim=True)).clamp_(min=math.log(_LEAST)).exp_()
        probabilities /= probabilities.sum(1, keepdim=True)
        errors = probabilities.scatter(1, self.labels, 0.0)
        # The sum of the others is exact, where 1 - p would be rounding.
        return errors.scatter_(1, self.labels, -errors.sum(1, keepdim=True)), probabilities

    def curvature(self, second: Tensor, change: Tensor) -> Tensor:
        centred = change - (second * change).sum(1, keepdim=True)
        return centred.square_().mul_(second).sum((1, 2), keepdim=True)

    def mean_curvature(self, second: Tensor) -> tuple[Tensor, Tensor | None]:
        # The mean of diag(p) - p p^T, whose rows sum to 0.
        between = (second @ second.mT / second.shape[2]).double()
        between.diagonal(dim1=1, dim2=2).zero_()
        values, vectors = torch.linalg.eigh(between.sum(2).diag_embed() - between)
        values[:, 0] = values[:, -1]  # adding to all logits changes nothing, so go slowly there
        return values[..., None].clamp(min=0).float(), vectors.float()

    def own_curvature(self, second: Tensor) -> Tensor:
        return torch.addcmul(second, second, second, value=-1)

    def centred(self, weights: Tensor) -> Tensor:
        return weights - weights.mean(0)


@dataclass(frozen=True)
class Squares(Binary):
    """Half the squared error of one number. Its `signs` are the targets."""

    def prior_logits(self, counted: Tensor | None = None) -> Tensor:
        return _mean(self.signs, counted)

    def derivatives(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        return logits - self.signs, torch.ones_like(logits)


@dataclass(frozen=True)
class Masked:
    """Another loss, in which each label set counts only some of the rows."""

    link: Binary | Multinomial
    counted: Tensor  # [L, 1, n]: 1 or 0

    def __getitem__(self, label_sets: Tensor) -> Self:
        return type(self)(self.link[label_sets], self.counted[label_sets])

    def __getattr__(self, name: str) -> Any:
        """Leave the curvatures to the link, since they are linear in the masked `second`."""
        return getattr(self.link, name)

    def prior_logits(self) -> Tensor:
        return self.link.prior_logits(self.counted)

    def derivatives(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        errors, second = self.link.derivatives(logits)
        return errors.mul_(self.counted), second.mul_(self.counted)


def _mean(values: Tensor, counted: Tensor | None) -> Tensor:
    return values.mean(2) if counted is None else (values * counted).sum(2) / counted.sum(2)


Link = Binary | Multinomial | Masked
