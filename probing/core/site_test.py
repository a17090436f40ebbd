"""The permutation test of every head or neuron in a table of vectors, under the same shuffles."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from probing.core.algebra import principal_axes
from probing.core.examples import Floats
from probing.core.permutation import PENALTIES, Part, Shuffling, VectorTest

NO_EVIDENCE = -99.0  # of a site that does not vary


@dataclass(frozen=True, eq=False)
class _Sites(Part):
    """A part whose inputs are sites of `size` columns. It has a ridge for each penalty and site."""

    size: int = 1

    @cached_property
    def axes(self) -> tuple[Floats, Floats]:
        """The axes of all sites side by side. Those that a site lacks are 0."""
        if self.size == 1:
            squares = np.einsum("nk,nk->k", self.inputs, self.inputs)
            varies = squares > 1e-8 * len(self.inputs)  # the columns had variance 1
            return self.inputs / np.sqrt(np.where(varies, squares, np.inf)), squares * varies
        count, rank = self.inputs.shape[1] // self.size, min(self.size, len(self.inputs))
        axes = np.zeros((len(self.inputs), count, rank), np.float32)
        variances = np.zeros((count, rank), np.float32)
        for at, site in enumerate(np.split(self.inputs, count, 1)):
            own, sizes = principal_axes(np.ascontiguousarray(site))
            if sizes.sum() > 1e-8 * len(site):
                axes[:, at, : len(sizes)], variances[at, : len(sizes)] = own, sizes
        return axes.reshape(len(axes), -1), variances.ravel()

    @cached_property
    def kept(self) -> Any:
        """A sparse table [penalties x sites, axes], in which a site weighs only its own axes."""
        from scipy import sparse

        variances = self.axes[1].reshape(self.inputs.shape[1] // self.size, -1)
        usual = variances.sum(1, keepdims=True) / (variances > 0).sum(1, keepdims=True).clip(min=1)
        tried = 1 if self.size == 1 else len(PENALTIES)  # one axis needs no choice
        penalties = PENALTIES[:tried, None, None]
        shares = variances / (variances + penalties * usual).clip(min=1e-30)
        columns = np.tile(np.arange(variances.size), len(penalties))
        starts = np.arange(0, shares.size + 1, variances.shape[1])
        return sparse.csr_array((shares.ravel().astype(np.float32), columns, starts))

    def by_chance(self, plan: Shuffling) -> Floats:
        """Return the mean over all shuffles of what ridge explains, which none of them changes."""
        axes = self.axes[0]
        if self.groups is None or not self.changes_signs(plan):
            squares = np.square(self.labels).sum() / max(self.units, 1) * (self.axes[1] > 0)
        else:
            sums = (self.by_group @ (axes * each[:, None]) for each in self.labels.T)
            squares = sum(np.square(each).sum(0) for each in sums)
        return np.asarray(self.kept @ squares)

    @cached_property
    def by_group(self) -> Any:
        from scipy import sparse

        return sparse.csr_array(
            (np.ones(len(self.labels), np.float32), (self.groups, range(len(self.labels))))
        )


class SiteTest(VectorTest):
    """The test of each site in a standardised table. Tables of one plan get the same shuffles."""

    def by_site(self, size: int, confound: Floats | None = None) -> Floats:
        """Return the evidence [sites, 1 + shuffles], with that of the true labels first."""
        count, plan = self._inputs.shape[1] // size, self._plan
        found = np.full((count, 1 + plan.shuffles), NO_EVIDENCE, np.float32)
        for part, known in self._tested(confound):
            sites = _Sites(part.inputs, part.labels, part.groups, size=size)
            statistics = self._statistics(sites, known).reshape(-1, *found.shape)
            found = np.maximum(found, statistics.max(0))
        return found

    def _tested(self, confound: Floats | None) -> Iterator[tuple[Part, Floats | None]]:
        """Yield the parts, each with a basis of what was regressed out of it."""
        if confound is None:
            drifts = self._plan.drifts
            yield from ((p, None) for p in self._parts if p.groups is not None or not drifts)
        elif beyond := self._part_beyond(confound):
            yield beyond

    def _statistics(self, part: _Sites, known: Floats | None) -> Floats:
        """Return [penalties x sites, 1 + shuffles], on a scale that all sites share."""
        plan, wide = self._plan, part.size > 1 and known is None
        own = part.kept @ np.square(part.axes[0]).T if wide else None
        by_batch = [part.corrected(sets, plan, own, known) for sets in part.shuffled_alike(plan)]
        statistics, chance = np.hstack(by_batch), part.by_chance(plan)[:, None]
        if part.size == 1:
            # The size of a z-score. Standardising over the shuffles would not do: a neuron that
            # fires in two rows stands out in one shuffle as far as a perfect one does in none.
            scores = np.sqrt(statistics.clip(min=0) / chance.clip(min=1e-30))
            return np.where(chance > 0, scores, NO_EVIDENCE)
        spread = statistics.std(1, keepdims=True)
        scores = (statistics - statistics.mean(1, keepdims=True)) / spread.clip(min=1e-30)
        return np.where(spread > 1e-5 * chance, scores, NO_EVIDENCE)
