"""Logistic and ridge regression on many overlapping training sets at once, such as a scan's folds.

Each training set is a masked row of one matrix product with the whole table. The table is scaled
and decomposed once, over the rows of all sets, but those axes only precondition the descent. Each
set keeps its own standardisation exactly, as a penalty of its own variance on each column. So a
solution owes nothing to the rows that its set leaves out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from probing.core.algebra import Decomposed
from probing.grouping import group_by
from probing.training.inputs import BATCH_ROWS, Gathered, Standardised, varying
from probing.training.solvers.descent import TOLERANCE, descend
from probing.training.solvers.links import Binary, Link, Masked, Multinomial, Squares
from probing.training.solvers.logistic import unseen_bias
from probing.training.solvers.preconditioners import TINY
from probing.training.solvers.rows import principal_axes
from probing.training.views import View

MOST_NUMBERS = 2**28  # of a table that is copied, to be solved in this way
MOST_STEPS = 300  # at one strength; a harder problem is better served by each set's own Hessian
_MOST_LOGITS = 2**21  # of the sets that descend together
_LEAST_SPREAD = 1e-3  # of a column in one set, as a share of that in all; float32 would blur less
_LEAST_VARIANCE = 0.1  # the same for a numeric label, on whose spread the tolerance is set
_MOST_CONDITION = 1e5  # of the preconditioner, where it subtracts one float32 sum from another
_SMALLEST_SET = 0.5  # of all rows, roughly
_MOST_UNDERSTATEMENT = 300  # past this, ridge needs float64 and so its closed form
_REFRESH = 6  # steps between updates of the mean curvature


@dataclass(frozen=True)
class TrainingSets:
    """Which rows each of L sets has, and how it scales the columns of the shared table."""

    counted: Tensor  # [L, 1, n]: 1 for its rows, and 0 for the others
    factor: Tensor  # [L, 1, width]: 0 for a column that is constant in the set

    def __getitem__(self, chosen: Tensor) -> Self:
        return type(self)(self.counted[chosen], self.factor[chosen])


class SharedTable:
    """The rows that all training sets are drawn from, which are the first `count` examples.

    Weights are [L, K, width + 1], on the centred columns of the view, and then the bias.
    """

    def __init__(self, view: View, count: int) -> None:
        self._view, examples = view, torch.arange(len(view.labels), device=view.targets.device)
        self._all = view.inputs[examples]
        self.rows = self._all[:count]
        self.axes = principal_axes(
            Gathered([self.rows], examples[:count, None]), examples[:count], torch.float32
        )
        self._all -= self.axes.mean

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def decomposed(self) -> Decomposed:
        """The rows and their axes, for the permutation test. On the CPU nothing is copied."""
        parts = self.rows, self.axes.directions, self.axes.scatter
        return Decomposed(*(each.cpu().numpy() for each in parts))

    def logits(self, weights: Tensor) -> Tensor:
        return _affine(weights, self.rows)

    def sums(self, shares: Tensor) -> Tensor:
        return torch.cat([shares @ self.rows, shares.sum(2, keepdim=True)], 2)

    def outputs(self, weights: Tensor) -> Tensor:
        """Return the outputs [L, N, K] for all examples, also those that no set trains on."""
        return _affine(weights, self._all).mT

    def understatement(self, curvature: Tensor) -> Tensor:
        """Return how far a step may fall short, at this ratio of a row's curvature to the penalty.

        If a set has fewer rows than columns, the rows that it leaves out span axes of their own.
        The preconditioner takes the loss to be curved there, where only the penalty is.
        """
        wide = _SMALLEST_SET * len(self) < self.rows.shape[1]
        return 1 + curvature * (self.axes.scatter.median() if wide else 0)

    def uncentred(self, weights: Tensor) -> dict[str, Tensor]:
        """Return one solution [K, width + 1] as a linear layer on the view's own inputs."""
        own = weights[:, :-1]
        bias = weights[:, -1] - own.double() @ self.axes.mean.double()
        return {"0.weight": own.clone(), "0.bias": bias.float()}

    def training_sets(self, trains: Sequence[Tensor]) -> TrainingSets | None:
        """Return these sets, or None if some rows are so extreme that they blur the other sets."""
        table, counted = self._view.inputs, self.rows.new_zeros(len(trains) + 1, len(self))
        for own, train in zip(counted, [*trains, slice(None)], strict=True):
            own[train] = 1
        raw = table.source if isinstance(table, Standardised) else table
        examples = torch.arange(len(self), device=counted.device)
        middle = raw[examples[:: 1 + len(self) // 50]].median(0).values.double()
        shifts, squares = middle.new_zeros(2, len(counted), table.width)
        shares = counted.double() / counted.sum(1, keepdim=True)
        for some in examples.split(BATCH_ROWS // 4):
            part = raw[some].double().sub_(middle)
            shifts += shares[:, some] @ part
            squares += shares[:, some] @ part.square_()
        spread = (squares - shifts**2).clamp_(min=0).sqrt_()
        varies = varying(middle + shifts, spread)
        if (varies[:-1] & ~(varies[-1] & (spread[:-1] > _LEAST_SPREAD * spread[-1]))).any():
            return None
        factor = torch.ones_like(spread[:-1])
        if isinstance(table, Standardised):
            factor = 1 / (spread[:-1] * table.factor)
        return TrainingSets(counted[:-1, None], factor.float().where(varies[:-1], 0)[:, None])

    def solutions(
        self, sets: TrainingSets, targets: Tensor, penalties: Tensor, tolerance: float = TOLERANCE
    ) -> Iterator[Tensor]:
        """Yield the weights of all sets at each step of a path, for as long as all converge.

        Args:
            targets: each set's labels, as [L, n] for classes and otherwise [L, n, K].
            penalties: [steps, L], as 1 / C or alpha.
        """
        count, outputs = len(targets), len(self._view.prior)
        if self._view.objective.exclusive:
            yield from self._of_classes(sets, targets, penalties, outputs, tolerance)
            return
        # Each column is a problem of its own: a number, or two classes.
        owner = torch.arange(count, device=targets.device).repeat_interleave(outputs)
        columns, penalties = targets.mT.flatten(0, 1), penalties[:, owner]
        if self._view.objective.scales_labels:
            found = self._of_numbers(sets[owner], columns, penalties, tolerance)
        else:
            pairs = self._of_classes(sets[owner], columns.long(), penalties, 2, tolerance)
            found = (weights.diff(dim=1) for weights in pairs)
        yield from (weights.view(count, outputs, -1) for weights in found)

    def most_promising(self, targets: Tensor, folds: Tensor, penalties: Tensor) -> int:
        """Return the step of a path [steps] at which least squares would do best on new rows.

        A signal may lie on a minor axis, which a path reaches only after its loss has risen. Along
        each axis, what different folds agree on is signal, and the rest is noise.
        """
        objective, scatter = self._view.objective, self.axes.scatter.clamp(min=TINY)
        columns = one_hot(targets).float() if objective.exclusive else targets.float()
        columns = (columns - columns.mean(0)).T
        distinct = folds.unique()
        by_fold = torch.stack([(columns * (folds == each)) @ self.rows for each in distinct])
        along = by_fold @ self.axes.directions.T
        total, own = along.sum(0).square().sum(0) / scatter, along.square().sum((0, 1)) / scatter
        signal = (total - own) * len(distinct) / (len(distinct) - 1)
        curvature = 1 if objective.scales_labels else columns.square().mean()
        kept = scatter / (scatter + penalties[:, None] / curvature)
        return int((2 * kept @ signal - kept.square() @ total).argmax())

    def _of_numbers(
        self, sets: TrainingSets, values: Tensor, penalties: Tensor, tolerance: float
    ) -> Iterator[Tensor]:
        shares = sets.counted[:, 0] / sets.counted.sum(2)
        variances = (shares * values.square()).sum(1) - (shares * values).sum(1).square()
        if variances.min() < _LEAST_VARIANCE:
            return iter(())
        exact = self.understatement(1 / penalties.amin(1)) < _MOST_UNDERSTATEMENT
        penalties = penalties[: int(exact.cumprod(0).sum())]
        paths = [
            self._path(Squares(values[some, None]), sets[some], penalties[:, some], tolerance)
            for some in self._batches(torch.arange(len(values), device=values.device), 1)
        ]
        return map(torch.cat, zip(*paths, strict=False))

    def _of_classes(
        self, sets: TrainingSets, labels: Tensor, penalties: Tensor, classes: int, tolerance: float
    ) -> Iterator[Tensor]:
        """Yield weights [L, classes, width + 1]. Sets with the same classes descend together."""
        seen = (own[row[0] > 0].unique() for own, row in zip(labels, sets.counted, strict=True))
        batches, paths = [], []
        for present, own in group_by(enumerate(seen), lambda pair: (*pair[1].tolist(),)).items():
            known = labels.new_tensor(present)
            for some in self._batches(labels.new_tensor([at for at, _ in own]), len(known)):
                places = torch.searchsorted(known, labels[some]).clamp_(max=len(known) - 1)
                link = Binary.of(places) if len(known) == 2 else Multinomial.of(places, len(known))
                batches.append((some, known))
                paths.append(self._path(link, sets[some], penalties[:, some], tolerance))
        for step in zip(*paths, strict=False):
            weights = self.rows.new_zeros(len(labels), classes, self.rows.shape[1] + 1)
            for (some, known), found in zip(batches, step, strict=True):
                found = torch.cat([-found / 2, found / 2], 1) if len(known) == 2 else found
                if len(known) < classes:
                    for at, logits in zip(some, self.logits(found), strict=True):
                        weights[at, :, -1] = unseen_bias(logits[:, sets.counted[at, 0] > 0])
                weights[some[:, None], known] = found
            yield weights

    def _batches(self, sets: Tensor, outputs: int) -> Sequence[Tensor]:
        return torch.split(sets, max(1, _MOST_LOGITS // (len(self) * outputs)))

    def _path(
        self, link: Binary | Multinomial, sets: TrainingSets, penalties: Tensor, tolerance: float
    ) -> Iterator[Tensor]:
        masked = Masked(link, sets.counted)
        biases = masked.prior_logits()
        weights = self.rows.new_zeros(*biases.shape, self.rows.shape[1] + 1)
        weights[..., -1], trend = biases, None
        # A unit of weight on a shared column is 1 / factor units on the set's own.
        variances = pad(sets.factor.pow(-2).where(sets.factor > 0, 0), (0, 1))
        for step, penalty in enumerate(penalties[..., None, None]):
            if isinstance(link, Multinomial) and link.classes == 1:
                yield weights
                continue
            schedule = _SharedAxes(self, sets, penalty)
            reached, converged = descend(
                schedule, masked, penalty * variances, weights, trend, MOST_STEPS, tolerance
            )
            if not (converged.all() and reached.isfinite().all()):
                return
            weights, trend = reached, reached - weights if step else None
            yield weights


def _affine(weights: Tensor, rows: Tensor) -> Tensor:
    flat = weights.flatten(0, 1)
    return torch.addmm(flat[:, -1:], flat[:, :-1], rows.T).view(*weights.shape[:2], -1)


class _SharedAxes:
    """A descent's preconditioner, which gives every row of a set that set's mean curvature.

    In its own scaling, each set's columns are taken to be correlated as those of the whole table.
    """

    _mean: Tensor  # [L, K, width]: of the rows, weighted by each logit's curvature
    _curvature: Tensor  # [L, K, 1]: the eigenvalues of a row's mean Hessian by its logits
    _turn: Tensor | None  # its eigenvectors

    def __init__(self, rows: SharedTable, sets: TrainingSets, penalty: Tensor) -> None:
        self.rows, self.live = rows, list(range(len(penalty)))
        self._factor, self._penalty = sets.factor, penalty

    def start(self, link: Link, second: Tensor) -> None:
        self._link = link

    def keep(self, going: Tensor) -> None:
        self.live = [self.live[at] for at in going.tolist()]
        self._mean, self._factor, self._penalty, self._curvature = (
            each[going] for each in (self._mean, self._factor, self._penalty, self._curvature)
        )
        self._turn = None if self._turn is None else self._turn[going]

    def update(self, step: int, second: Tensor, penalty: Tensor) -> list[int]:
        if step == 0:  # about this mean, a logit's weights and its bias no longer pull each other
            sums = self.rows.sums(self._link.own_curvature(second))
            self._mean = sums[..., :-1] / sums[..., -1:].clamp(min=TINY)
        if step % _REFRESH == 0:
            curvature, self._turn = self._link.mean_curvature(second)
            self._curvature = curvature.clamp(min=TINY)
        return []

    def precondition(self, gradient: Tensor) -> tuple[Tensor, Tensor]:
        axes, count, turn = self.rows.axes, len(self.rows), self._turn
        own, bias = gradient[..., :-1], gradient[..., -1:]
        own = torch.addcmul(own, self._mean, bias, value=-1).mul_(self._factor)
        if turn is not None:
            own, bias = turn.mT @ own, turn.mT @ bias
        along, hessian = own @ axes.directions.T, self._curvature * axes.scatter
        if len(axes.scatter) < own.shape[2]:  # across the axes, only the penalty curves the loss
            across = self._penalty + self._curvature * axes.scatter.sum() / _MOST_CONDITION
            moves = along / (hessian + across)
            weights = (moves - along / across) @ axes.directions + own / across
        else:
            moves = along / (hessian + self._penalty)
            weights = moves @ axes.directions
        bias = bias / (self._curvature * count)
        moves *= self.rows.understatement(self._curvature / self._penalty)
        moved = moves.square_() @ axes.scatter / count + bias[..., 0].square()
        if turn is not None:
            weights, bias = turn @ weights, turn @ bias
        weights *= self._factor
        newton = torch.cat([weights, bias - (weights * self._mean).sum(2, keepdim=True)], 2)
        # Adding the same to every class's logit changes no probability.
        return newton if turn is None else newton - newton.mean(1, keepdim=True), moved.amax(1)
