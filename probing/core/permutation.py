"""Permutation tests of whether labels go with vectors, or with a probe's predictions.

Rows of one group are not independent, so each test has two parts. Between groups, whole groups swap
their mean labels. Within groups, each group's deviations from its mean change their sign together,
so that only what holds across groups counts. Every statistic is standardised over the shuffles, and
the largest counts (Westfall and Young's max-T). The same maximum over several sites allows for the
choice among them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import inf
from typing import Any, Self

import numpy as np

from probing.core.algebra import NUMPY, Algebra, Decomposed, left_axes, principal_axes
from probing.core.examples import Examples, Floats, Ints
from probing.core.information_bound import most_nats, units_needed
from probing.core.measures import SMALL
from probing.core.objectives import Objective, Predictions
from probing.core.objectives.base import spread
from probing.core.objectives.trees import Tree
from probing.core.records import Limit
from probing.core.streams import Stream

SHUFFLES = 999
MOST_ROWS = 10_000  # a test reads a sample of more rows than this
FEW_GROUPS = 8  # with fewer, signs could not give a small p, so rows swap labels within groups
_MOST_COLUMNS = 16  # wider labels are projected at random
_MOST_CELLS = 40_000  # rows times columns in a test of predictions, which every fit is given
_FEWEST_GROUPS = 200  # that a sample keeps, if there are as many
_CELLS_AT_ONCE = 2**20
PENALTIES = np.array([0.1, 1, 10, 100])  # of ridge, in units of the mean eigenvalue
_EXTREME = 5  # times the usual distance of a row from the middle
_MOST_HANDICAP = 1  # standard deviations; more would hide an effect that only one part has


@dataclass(frozen=True, eq=False)
class Shuffling:
    """The examples that a test reads, and what their shuffles must respect."""

    rows: Ints
    groups: Ints  # of those rows; never decreasing
    shuffles: int
    seed: int
    in_runs: bool = False  # the groups are runs of a file, so each resembles the next a little
    drifts: bool = False  # they resemble each other so much that only their insides are compared

    @classmethod
    def of(cls, examples: Examples, tested: Ints, shuffles: int, seed: int | None) -> Self:
        """Take the `tested` examples, but for those that repeat an input of another group."""
        rows = tested if examples.fresh is None else tested[examples.fresh[tested]]
        flags = ("runs" in examples.facts, "drifts" in examples.facts)
        groups = examples.sentences[rows]
        if examples.items is not None and len(np.unique(groups)) < FEW_GROUPS:
            # Rows would then swap labels across pairs, which a pair's opposite rows do not allow.
            groups = np.cumsum(np.diff(examples.items[rows], prepend=-1) != 0)
        return cls(rows, groups, shuffles, seed or 0, *flags)

    def sample(self, most: int, generator: np.random.Generator) -> Ints:
        """Return the places of at most `most` rows, in order: whole groups if there are many."""
        if len(self.groups) <= most:
            return np.arange(len(self.groups))
        distinct = generator.permutation(np.unique(self.groups))
        wanted = max(_FEWEST_GROUPS, len(distinct) * most // len(self.groups))
        chosen = np.flatnonzero(np.isin(self.groups, distinct[:wanted]))
        return np.sort(generator.permutation(chosen)[:most])


@dataclass(frozen=True, eq=False)
class Part:
    """Centred inputs and labels: the groups' means or, with `groups`, the deviations from those."""

    inputs: Floats
    labels: Floats
    groups: Ints | None = None
    share: float = 1.0  # of the labels' variance
    known: Decomposed | None = None  # the inputs' axes, if a solver has found them already
    algebra: Algebra = NUMPY

    @property
    def units(self) -> int:
        """The degrees of freedom that centring leaves."""
        return len(self.labels) - (1 if self.groups is None else len(np.unique(self.groups)))

    @property
    def sensitivity(self) -> float:
        """How clearly an effect of a given size would show here. No shuffle changes this."""
        noise = np.einsum("nk,nk->n", self.inputs, self.inputs).sum() / max(self.units, 1)
        return float(np.square(self.labels).sum() / noise)

    @cached_property
    def axes(self) -> tuple[Floats, Floats]:
        if self.known is None:
            return principal_axes(self.inputs, self.algebra)
        return left_axes(self.inputs, self.known.directions.T, self.known.variances, self.algebra)

    @cached_property
    def _held_axes(self) -> Any:
        return self.algebra.hold(self.axes[0])

    def explained(self, sets: Floats) -> Floats:
        """Return how much ridge explains [penalties, sets] of these label sets [sets, n, K]."""
        columns = sets.transpose(1, 0, 2).reshape(sets.shape[1], -1)
        along = self.algebra.product(self._held_axes.T, columns)
        return np.asarray(self.kept @ np.square(along.reshape(len(along), len(sets), -1)).sum(2))

    @cached_property
    def kept(self) -> Floats:
        """The share v / (v + penalty) of the labels that ridge keeps on an axis of variance v."""
        variances = self.axes[1]
        return np.asarray(variances / (variances + PENALTIES[:, None] * variances.mean()))

    def between_neighbours(self, sets: Floats) -> Floats:
        """Return the part [penalties, sets] of what ridge explains that pairs adjacent groups."""
        axes = self.axes[0]
        if self.groups is None:
            pairs = (sets[:, 1:] * sets[:, :-1]).sum(2).T
            return np.asarray(2 * self.kept @ (axes[1:] * axes[:-1]).T @ pairs)
        starts = np.unique(self.groups, return_index=True)[1]
        signs = np.sign(np.add.reduceat((sets * self.labels).sum(2), starts, axis=1))
        return np.asarray(2 * self.kept @ self._adjacent.T @ (signs[:, 1:] * signs[:, :-1]).T)

    @cached_property
    def _adjacent(self) -> Floats:
        """The product [groups - 1, axes] of each group's covariances with those of the next."""
        starts = np.unique(np.asarray(self.groups), return_index=True)[1]
        sums = (np.add.reduceat(self.axes[0] * each[:, None], starts) for each in self.labels.T)
        return np.asarray(sum(each[1:] * each[:-1] for each in sums))

    def shuffled(self, plan: Shuffling, generator: np.random.Generator) -> Iterator[Floats]:
        """Yield label sets [some, n, K]: the true labels first, and then the shuffles."""
        yield self.labels[None]
        groups, by_signs = self._strata, self.changes_signs(plan)
        for count in self._batches(plan):
            if by_signs:
                yield _signs(generator, count, groups[-1] + 1)[:, groups, None] * self.labels
            else:
                yield self.labels.take(_orders(generator, count, groups), 0)

    def shuffled_alike(self, plan: Shuffling) -> Iterator[Floats]:
        """Yield the same, by shuffles that any other part of these rows and groups gets too."""
        if self.changes_signs(plan):
            yield from self.shuffled(plan, Stream.PERMUTED.generator(plan.seed, 1))
            return
        yield self.labels[None]
        for batch, count in enumerate(self._batches(plan)):
            yield self.labels.take(
                _shared_orders(self._strata.tobytes(), count, plan.seed, batch), 0
            )

    def corrected(
        self, sets: Floats, plan: Shuffling, own: Floats | None, known: Floats | None = None
    ) -> Floats:
        """Return what ridge explains of each set of labels, less what says nothing about them.

        Args:
            own: each row's share in its own fit, which shows only how extreme the row is.
            known: the basis of a confound. The result is then relative to what that leaves.
        """
        found = self.explained(sets)
        if own is not None:
            found = found - own @ np.square(sets).sum(2).T
        if plan.in_runs:  # the likeness of the next run may be due to the order alone
            found = found - self.between_neighbours(sets)
        if known is not None:
            share = np.square(np.tensordot(known, sets, (0, 1))).sum((0, 2))
            found /= 1 - share / np.square(self.labels, dtype=float).sum()
        return found

    def products(self, plan: Shuffling) -> Floats:
        """Return the inner product of the inputs with the true labels, and with each shuffle."""
        own, groups = np.einsum("nk,nk->n", self.inputs, self.labels), self._strata
        if self.changes_signs(plan):
            sums = np.bincount(groups, own)
            signs = _signs(Stream.PERMUTED.generator(plan.seed, 1), plan.shuffles, len(sums))
            return np.append(own.sum(), signs @ sums)
        found = [own.sum(keepdims=True)]
        for batch, count in enumerate(self._batches(plan)):
            orders = _shared_orders(groups.tobytes(), count, plan.seed, batch)
            found.append(self.labels.take(orders, 0).reshape(count, -1) @ self.inputs.ravel())
        return np.concatenate(found)

    @property
    def _strata(self) -> Ints:
        return np.zeros(len(self.labels), np.int64) if self.groups is None else self.groups

    def changes_signs(self, plan: Shuffling) -> bool:
        """Return whether a shuffle draws a sign for each group, or else an order for its rows."""
        varied = np.abs(self.labels).max(1) > 1e-6 * self.labels.max()
        # The rows of a run are in order, and so may not be swapped however few runs there are.
        in_order = plan.in_runs and self.groups is not None
        return in_order or len(np.unique(self._strata[varied])) >= FEW_GROUPS

    def _batches(self, plan: Shuffling) -> list[int]:
        """Return how many shuffles to draw at a time, so that they take little memory."""
        at_once = max(1, _CELLS_AT_ONCE // self.labels.size)
        return [min(at_once, plan.shuffles - start) for start in range(0, plan.shuffles, at_once)]


def _signs(generator: np.random.Generator, count: int, groups: int) -> Floats:
    return generator.choice(np.array([-1, 1], np.float32), (count, groups))


def _orders(generator: np.random.Generator, count: int, groups: Ints) -> Ints:
    """Return random orders [count, n] of the rows, in which each stays in its group."""
    return np.asarray((groups + generator.random((count, len(groups)))).argsort(1))


@lru_cache(maxsize=48)
def _shared_orders(groups: bytes, count: int, seed: int, batch: int) -> Ints:
    """Return such orders, drawn once for all the fits that a sweep tests on the same rows."""
    generator = Stream.PERMUTED.generator(seed, 2 + batch)
    return _orders(generator, count, np.frombuffer(groups, np.int64)).astype(np.int16)


class VectorTest:
    """A test of how much of the labels ridge explains from one site's vectors.

    Class means differ exactly when a linear probe can beat the prior (Belrose et al. 2023), so this
    tests the right thing for linear probes. Any statistic gives a valid test, so it needs no folds.

    Args:
        vectors: gives the vectors of some examples.
        labels: of all examples, from the objective's `as_columns`.
        known: saves a decomposition, if the test reads just those rows as they are.
    """

    def __init__(
        self, vectors: Callable[[Ints], Any], labels: Any, plan: Shuffling,
        known: Decomposed | None = None, algebra: Algebra = NUMPY,
    ) -> None:  # fmt: skip
        self._algebra = algebra
        self._plan, self._generator = plan, Stream.PERMUTED.generator(plan.seed)
        places = plan.sample(MOST_ROWS, self._generator)
        self._rows, self._groups = plan.rows[places], plan.groups[places]
        self._labels = labels[self._rows] @ _projection(labels.shape[1], self._generator)
        self._unread = labels.shape[1] / self._labels.shape[1]
        if known and not np.array_equal(self._rows, np.arange(len(known.rows))):
            known = None
        self._inputs = _tamed(known.rows if known else np.asarray(vectors(self._rows)))
        self._known = known if known and self._inputs is known.rows else None

    @cached_property
    def _parts(self) -> list[Part]:
        return self._parts_with(self._labels)

    def _parts_with(self, labels: Floats) -> list[Part]:
        if self._known is None or self._plan.in_runs or (np.diff(self._groups) == 0).any():
            parts = _parts(self._inputs, labels, self._groups, self._plan.in_runs)
            return [replace(part, algebra=self._algebra) for part in parts]
        centred = labels - labels.mean(0)
        if not (self._known.variances.any() and _varies(centred, labels)):
            return []
        centred = centred.astype(np.float32)
        return [Part(self._inputs, centred, known=self._known, algebra=self._algebra)]

    @property
    def has_many_groups(self) -> bool:
        """Whether `evidence_beyond` can respect the groups. If not, it shuffles single rows."""
        return len(np.unique(self._groups)) >= FEW_GROUPS

    def evidence(self) -> Floats:
        """Return the standardised statistic: for the true labels, and then for each shuffle."""
        by_part, plan = {}, self._plan
        for part in (each for each in self._parts if each.groups is not None or not plan.drifts):
            axes, kept = part.axes[0], part.kept
            own = np.hstack([kept @ np.square(some).T for some in _in_batches(axes)])
            shuffles = part.shuffled(plan, self._generator)
            explained = [part.corrected(sets, plan, own) for sets in shuffles]
            # If no row resembles another, the rounding of that difference is all that is left.
            by_penalty, rounding = np.hstack(explained), 1e-5 * own @ np.square(part.labels).sum(1)
            by_part[part] = list(by_penalty[by_penalty.std(1) > rounding])
        return _over_parts(by_part, plan.shuffles)

    def evidence_beyond(self, confound: Floats) -> Floats:
        """Return the same for what is left of vectors and labels once a confound is regressed out.

        The signs of whole groups are drawn, which allows the residuals to differ in size. Each draw
        is regressed on the confound again, as in Freedman and Lane's test.
        """
        if (beyond := self._part_beyond(confound)) is None:
            return _largest([], self._plan.shuffles)
        (part, basis), plan = beyond, self._plan
        shuffles = part.shuffled(plan, self._generator)
        explained = [part.corrected(sets, plan, None, basis) for sets in shuffles]
        return _largest(list(np.hstack(explained)), plan.shuffles)

    def _part_beyond(self, confound: Floats) -> tuple[Part, Floats] | None:
        """Return what a confound leaves of both sides, if anything, and that confound's basis."""
        groups = np.unique(self._groups, return_inverse=True)[1]
        if len(groups) < 2:
            return None
        levels = np.eye(groups[-1] + 1)[groups] if self._plan.drifts else np.ones(len(groups))
        basis = principal_axes(np.column_stack([levels, confound[self._rows]]))[0]
        sides = [np.asarray(each, np.float64) for each in (self._inputs, self._labels)]
        inputs, labels = (each - basis @ (basis.T @ each) for each in sides)
        if not (_varies(inputs, sides[0]) and _varies(labels, sides[1])):
            return None
        groups = groups if self.has_many_groups else np.arange(len(groups))
        single: tuple[Any, Any] = inputs.astype(np.float32), labels.astype(np.float32)
        return Part(*single, groups, algebra=self._algebra), basis

    def limit(self, values: Floats | None = None) -> Limit:
        """Return the most information that any linear probe could find, at 95% confidence.

        That needs more independent rows than the vectors have dimensions. It rests on Pillai's
        trace: the sum of the squared canonical correlations of vectors and labels.

        Args:
            values: numeric labels as they are. Their ranks may hide what a few large ones hold.
        """
        if len(self._rows) < 2 or self._plan.drifts:
            return Limit(None, 0)
        found = [self._bound(self._parts)]
        if values is not None:
            scaled = values[self._rows] / spread(values)
            own = scaled @ _projection(values.shape[1], Stream.PERMUTED.generator(self._plan.seed))
            found.append(self._bound(self._parts_with(own)))
        nats, needed = np.max(found, axis=0).tolist()
        return Limit(nats if nats < inf else None, round(max(needed, 2) * len(self._plan.rows)))

    def _bound(self, parts: Iterable[Part]) -> tuple[float, float]:
        """Return the limit in nats, and how many times these rows a small one would take."""
        nats, needed, known = 0.0, 0.0, {part.groups is None: part for part in self._parts}
        for part in parts:
            axes = known.get(part.groups is None, part).axes[0]  # whatever the labels
            labels = principal_axes(part.labels)[0]
            trace, columns, rank = np.square(axes.T @ labels).sum(), labels.shape[1], axes.shape[1]
            nats += part.share * self._unread * most_nats(trace, columns, rank, part.units)
            width = self._inputs.shape[1] if rank >= part.units else rank
            if part.share > SMALL:
                needed = max(needed, units_needed(columns * self._unread, width) / part.units)
        return nats, needed


def prediction_evidence(objective: Objective, scored: Predictions, plan: Shuffling) -> Floats:
    """Return how well predictions agree with the true labels, and then with each shuffle.

    `scored` holds the rows of `plan`, on which the probe was not trained.
    """
    generator, outputs = Stream.PERMUTED.generator(plan.seed), scored.outputs.shape[1]
    if len(plan.rows) < 2:
        return _largest([], plan.shuffles)
    if isinstance(objective, Tree):
        # With its words in a random order, a sentence's agreement would be 0 on average.
        agreements = objective.agreements(scored)[:MOST_ROWS]
        signs = generator.choice([-1, 1], (plan.shuffles, len(agreements)))
        return _largest([np.append(agreements.sum(), signs @ agreements)], plan.shuffles)
    projection = _projection(outputs, generator)
    rows = plan.sample(min(MOST_ROWS, _MOST_CELLS // projection.shape[1]), generator)
    guesses = objective.bounded(scored.ranked[rows]) @ projection
    labels = objective.as_columns(scored.labels[rows], outputs) @ projection
    by_part = {
        part: [part.products(plan)]
        for part in _parts(guesses, labels, plan.groups[rows], plan.in_runs)
        if part.groups is not None or not plan.drifts
    }
    return _over_parts(by_part, plan.shuffles)


def p_value(by_site: Iterable[Floats]) -> float:
    """Return the share of label sets whose best evidence is as strong as the true labels'."""
    best = np.max(list(by_site), axis=0)
    return float(np.mean(best >= best[0] - 1e-4))  # a tie, up to rounding, counts against them


def _tamed(inputs: Any) -> Any:
    """Pull extreme rows in towards the rest, which they would otherwise drown."""
    if not len(inputs):
        return inputs
    middle = np.median(inputs[:: 1 + len(inputs) // 200], axis=0)
    lengths = np.hstack([np.linalg.norm(some - middle, axis=1) for some in _in_batches(inputs)])
    if not 0 < (most := _EXTREME * np.median(lengths)) < lengths.max():
        return inputs
    pulled = (inputs - middle) * (most / np.maximum(lengths, most))[:, None]
    return pulled / spread(pulled)  # the extreme rows had set the columns' scales


def _in_batches(table: Any) -> list[Any]:
    return np.array_split(table, 1 + table.size // _CELLS_AT_ONCE)


def _projection(columns: int, generator: np.random.Generator) -> Floats:
    if columns <= _MOST_COLUMNS:
        return np.eye(columns)
    return generator.standard_normal((columns, _MOST_COLUMNS))


def _parts(inputs: Any, labels: Any, groups: Ints, in_runs: bool) -> Iterator[Part]:
    """Yield the parts between and within groups, where both inputs and labels vary."""
    if len(groups) < 2:
        return
    _, first, group, sizes = np.unique(groups, True, True, True)
    # Relative to one row, so that what is constant becomes exactly 0 and not rounding.
    sides = [np.asarray(each - each[0], np.float64) for each in (inputs, labels)]
    means = [np.add.reduceat(each, first) / sizes[:, None] for each in sides]
    weights = _group_weights(means[0], sizes)
    between = [_exchangeable(each, weights) for each in means]
    if in_runs and len(sizes) > FEW_GROUPS:
        between = _whitened(*between)
    within = [each - mean[group] for each, mean in zip(sides, means, strict=True)]
    inside = float(np.square(within[1]).mean(0).sum() / (sides[1].var(0).sum() or 1))
    for own, strata, share in (between, None, 1 - inside), (within, group, inside):
        if all(map(_varies, own, sides)):
            yield Part(own[0].astype(np.float32), own[1].astype(np.float32), strata, share)


def _varies(part: Floats, whole: Floats) -> bool:
    """Return whether a part of some values is more than their rounding."""
    return bool(np.abs(part).max() > 1e-7 * np.abs(whole).max())


def _exchangeable(means: Floats, weights: Floats) -> Floats:
    """Weight and centre the groups' means, such that a shuffle leaves them centred.

    Centring makes the columns orthogonal to the weights, which a shuffle would undo. A reflection
    makes them orthogonal to the ones instead, and keeps all inner products (Huh and Jhun 2001).
    """
    centred = weights[:, None] * (means - np.average(means, 0, weights**2))
    mirror = weights / np.linalg.norm(weights) + len(weights) ** -0.5
    return np.asarray(centred - np.outer(mirror, mirror @ centred) * 2 / (mirror @ mirror))


def _whitened(inputs: Floats, labels: Floats) -> list[Floats]:
    """Take from each run's means the part that the run before predicts (Cochrane and Orcutt)."""
    rest = inputs - labels @ np.linalg.lstsq(labels, inputs, rcond=1e-8)[0]
    found, runs = (rest[1:] * rest[:-1]).sum() / (np.square(rest).sum() or 1), len(rest)
    # Centring and that regression make a short series look less alike than it is.
    memory = np.clip((found + 2 / runs) / (1 - 5 / runs), 0, 1)
    whitened = (each[1:] - memory * each[:-1] for each in (inputs, labels))
    return [each - each.mean(0) for each in whitened]


def _group_weights(means: Floats, sizes: Ints) -> Floats:
    """Return the factors that give the means of small and large groups the same variance.

    Otherwise small groups would be extreme in both inputs and labels, and look like a signal. A
    mean's variance is a + b / size, and the two terms are fitted to the means themselves.
    """
    spread = np.square(means - np.average(means, 0, sizes)).sum(1)
    if sizes.min() == sizes.max() or not spread.any():
        return np.ones(len(sizes))
    slope, intercept = np.polyfit(1 / sizes, spread, 1).clip(min=0)
    variances = intercept + slope / sizes
    return np.asarray(np.sqrt(variances.mean() / variances))


def _over_parts(statistics: dict[Part, list[Floats]], shuffles: int) -> Floats:
    """Return each label set's largest statistic, with a handicap for the less sensitive part.

    Otherwise a part that could hardly show an effect would use up half of the test's 5%.
    """
    found = {part: _largest(own, shuffles) for part, own in statistics.items()}
    usable = {part: own for part, own in found.items() if np.isfinite(own[0])}
    if len(usable) < 2:
        return next(iter(usable.values()), _largest([], shuffles))
    logs = np.log([part.sensitivity for part in usable])
    handicaps = np.minimum((logs.max() - logs) / 2, _MOST_HANDICAP)
    return np.asarray((np.array([*usable.values()]) - handicaps[:, None]).max(0))


def _largest(statistics: list[Floats], shuffles: int) -> Floats:
    """Standardise each statistic over the label sets, and return each set's largest."""
    varied = [each for each in statistics if each.std() > 1e-5 * np.abs(each).max()]
    standardised = [(each - each.mean()) / each.std() for each in varied]
    return np.max(standardised, axis=0) if varied else np.full(1 + shuffles, -np.inf)
