"""What a map says of its best sites: their ties, how many suffice, and where else they serve."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from scipy import fft
from torch import Tensor

from probing.core.examples import Floats, Ints
from probing.core.maps import ENOUGH, Crossing, Curve, Excited, Mapped, Numbers, Place
from probing.core.objectives import OBJECTIVES
from probing.core.streams import Stream
from probing.encoders.vectors import columns_of
from probing.engine.map_question import Band, MapQuestion
from probing.engine.site_ridge import SiteRidge, auroc, standardised
from probing.findings.intervals import SIGNIFICANT, Tally, contrast, jointly
from probing.findings.maps import BEST, RANDOM, ROTATED, WHOLE
from probing.findings.text import clipped
from probing.grouping import group_by

MOST_SITES = 256  # that are joined on a curve, or compared with the best
_MOST_JOINED = 1024  # columns on a curve, unless four sites have more
_MOST_WHOLE = 16_384  # columns of a layer that is probed whole, or rotated
_CHUNK_COLUMNS, _CHUNK_NUMBERS = 4096, 2**25
_MOST_CROSSED = 40  # sites on a side of a matrix
_NEURONS_SHOWN, _TEXTS_SHOWN = 5, 5


class Tables:
    """The tables of a map, of which only some columns are ever in memory."""

    def __init__(self, bands: Sequence[Band], device: str) -> None:
        self._bands, self._device = bands, device
        self._open = lru_cache(maxsize=1)(self._opened)

    def columns(self, band: int, columns: Any) -> Any:
        """Return some columns of a table, with a row for each example."""
        table, rows = self._open(band)
        return columns_of(table, columns)[rows]

    def of_places(self, places: Sequence[Place]) -> Tensor:
        """Return the standardised vectors of these sites, side by side in the given order."""
        found: dict[Place, Tensor] = {}
        for band, own in group_by(sorted(set(places)), lambda place: place[0]).items():
            size = self._bands[band].size
            columns = (np.array([at for _, at in own])[:, None] * size + np.arange(size)).ravel()
            found |= zip(own, standardised(self.columns(band, columns)).split(size, 1), strict=True)
        return torch.cat([found[place] for place in places], 1)

    def in_chunks(self, band: int, outputs: int) -> Iterator[Tensor]:
        """Yield the standardised table some sites at a time, given a probe's number of outputs."""
        size, width = self._bands[band].size, self._bands[band].site.representation.width
        numbers = len(self._open(band)[1]) * max(size, outputs)  # of one site
        step = size * max(1, min(_CHUNK_COLUMNS // size, _CHUNK_NUMBERS // numbers))
        for start in range(0, width, step):
            yield standardised(self.columns(band, slice(start, start + step)))

    def _opened(self, band: int) -> tuple[Any, Ints]:
        site = self._bands[band].site
        workload = site.source.load([site.representation], self._device)
        return workload.vectors[site.representation], workload.examples.rows[:, 0]


class MapDetails:
    """The further questions about one map. `rankings` has the best sites of each round."""

    def __init__(
        self, question: MapQuestion, tables: Tables, ridge: SiteRidge, maps: Sequence[Mapped],
        rankings: Sequence[Sequence[Place]],
    ) -> None:  # fmt: skip
        self._question, self._bands, self._tables = question, question.bands, tables
        self._ridge, self._design, self._maps, self._rankings = ridge, ridge.design, maps, rankings
        self._blocks = ridge.design.examples.blocks(ridge.design.tested)

    @cached_property
    def prior_sums(self) -> Numbers:
        return self._by_block(self._ridge.wanted.square().sum(1))

    def ties(self, p_values: Sequence[Floats]) -> tuple[tuple[Place, ...], int]:
        """Return the sites that are not clearly worse than the choice, and how many were tried.

        Only the strongest of those that hold the labels are tried.
        """
        compared = self._strongest(p_values, MOST_SITES)
        winners = [ranking[0] for ranking in self._rankings[:-1]]
        losses: dict[Place, Tensor] = {}
        for band, own in group_by(sorted({*compared, *winners}), lambda place: place[0]).items():
            outputs = self._ridge.scores(
                self._tables.of_places(own), self._bands[band].size
            ).outputs
            losses |= dict(zip(own, self._ridge.losses(outputs).T, strict=True))
        chosen = torch.stack([losses[place] for place in winners])[
            self._design.round_of, range(len(self._blocks))
        ]
        counts = np.bincount(self._blocks).astype(float)
        ours, *others = (
            Tally.of_sums((0,), np.array([self._by_block(own)]), counts)
            for own in (chosen, *(losses[place] for place in compared))
        )
        behind = (jointly(contrast([theirs], [ours]), len(others)) for theirs in others)
        ties = (place for place, gap in zip(compared, behind, strict=True) if not gap.low > 0)
        return tuple(ties), len(compared)

    @cached_property
    def curves(self) -> tuple[Curve, ...]:
        """What the best 1, 2, 4, ... heads or neurons explain together, and what others do."""
        if self._question.by not in ("head", "neuron"):
            return ()
        size, total = self._bands[0].size, sum(band.count for band in self._bands)
        most = min(total, MOST_SITES, max(4, _MOST_JOINED // size))
        sizes = sorted({most, *(2**power for power in range(most.bit_length()))})
        best = [ranking[:most] for ranking in self._rankings[:-1]]
        at_random = [self._drawn(most, number) for number in range(len(best))]
        return (
            self._curve(BEST, sizes, size, self._joined(best)),
            self._curve(RANDOM, sizes, size, self._joined(at_random)),
            *self._of_whole_layers(sizes),
        )

    def how_many(self) -> tuple[int, int]:
        """Return how many sites suffice (or 0), and how many explain the most.

        That number sets the probe that is kept, so no row of a test split has a part in it.
        """
        judge = self
        if not self._question.scan.data.tests_folds:
            about = self._ridge.without_test(), self._maps, [self._rankings[-1]] * 2
            judge = MapDetails(self._question, self._tables, *about)
        if not judge.curves:
            return 0, 1
        total, sizes = max(sum(judge.prior_sums), 1e-30), judge.curves[0].sizes
        shares = {each.name: 1 - np.sum(each.loss_sums, 1) / total for each in judge.curves}
        goal = ENOUGH * max(shares[BEST].max(), shares.get(WHOLE, shares[BEST]).max())
        enough = (
            size for size, share in zip(sizes, shares[BEST], strict=True) if share >= goal > 0
        )
        return next(enough, 0), sizes[int(shares[BEST].argmax())]

    def _drawn(self, count: int, round_number: int) -> list[Place]:
        """Return some sites of the whole map, at random."""
        starts = np.cumsum([0, *(band.count for band in self._bands)])
        generator = Stream.SITES.generator(self._question.scan.seed, round_number)
        numbers = generator.choice(starts[-1], count, replace=False)
        bands = starts.searchsorted(numbers, "right") - 1
        return [*zip(bands.tolist(), (numbers - starts[bands]).tolist(), strict=True)]

    def crossings(self) -> tuple[Crossing, ...]:
        """Return the matrices through the best site: along its layer, and along its position."""
        if self._question.by not in ("position", "step"):
            return ()
        places = [(at, site) for at, band in enumerate(self._bands) for site in range(band.count)]
        best, size = (chosen := self._rankings[-1][0]), self._bands[chosen[0]].size

        def column(place: Place) -> object:
            return self._bands[place[0]].column, place[1]

        alike = [place for place in places if self._bands[place[0]].size == size]
        layer = self._bands[best[0]].site.key
        lines = {
            self._question.by: [each for each in alike if self._bands[each[0]].site.key == layer],
            "layer": [each for each in alike if column(each) == column(best)],
        }
        return tuple(
            self._crossing(name, own[:: 1 + (len(own) - 1) // _MOST_CROSSED])
            for name, own in lines.items()
            if own[1:]
        )

    def excited(self, p_values: Sequence[Floats]) -> tuple[Excited, ...]:
        """Return the texts that most excite each of the strongest neurons."""
        scan, examples = self._question.scan, self._design.examples
        if self._question.by != "neuron" or not scan.texts:
            return ()
        objective, found = OBJECTIVES[scan.data.objective], []
        for band, at in self._strongest(p_values, _NEURONS_SHOWN):
            values = self._tables.columns(band, [at])[:, 0].astype(float)
            top = np.argsort(-values, kind="stable")[:_TEXTS_SHOWN]
            texts = tuple(clipped(str(scan.texts[row]), 200) for row in top)
            labels = tuple(map(str, objective.named(examples.labels[top], examples.classes)))
            found.append(Excited((band, at), texts, labels, tuple(values[top].round(4).tolist())))
        return tuple(found)

    def _strongest(self, p_values: Sequence[Floats], most: int) -> list[Place]:
        found = (
            (-self._maps[band].explained[at], band, at)
            for band, own in enumerate(p_values)
            for at in np.flatnonzero(own <= SIGNIFICANT).tolist()
        )
        return [(band, at) for _, band, at in sorted(found)[:most]]

    def _by_block(self, losses: Tensor) -> Numbers:
        return tuple(np.bincount(self._blocks, losses.numpy()).round(5).tolist())

    def _joined(self, by_round: Sequence[Sequence[Place]]) -> Iterator[Tensor]:
        every = self._tables.of_places([place for own in by_round for place in own])
        return iter(self._ridge.freed(every).chunk(len(by_round), 1))

    def _curve(self, name: str, sizes: Sequence[int], size: int, tables: Iterator[Tensor]) -> Curve:
        """Score the first so many sites of each round's table, on that round's tested rows."""
        ridge, rounds = self._ridge, self._design.rounds
        outputs = torch.empty(len(self._blocks), len(sizes), ridge.targets.shape[1])
        for at, (each, table) in enumerate(zip(rounds, tables, strict=True)):
            widths = [min(count * size, table.shape[1]) for count in sizes]
            own = [ridge.predicted(table, w, each) for w in ridge.nested(table, widths, each)]
            outputs[self._design.round_of == at] = torch.stack(own, 1)
        return Curve(name, tuple(sizes), tuple(map(self._by_block, ridge.losses(outputs).T)))

    def _of_whole_layers(self, sizes: Sequence[int]) -> Iterator[Curve]:
        """Yield the curves of the layer of each round's best site: whole, and in a random basis."""
        bands = [ranking[0][0] for ranking in self._rankings[:-1]]
        size, count = self._bands[0].size, max(self._bands[band].count for band in bands)
        if count * size > _MOST_WHOLE:
            return
        whole = lru_cache(maxsize=1)(
            lambda band: self._ridge.freed(standardised(self._tables.columns(band, slice(None))))
        )
        yield self._curve(WHOLE, [count], size, map(whole, bands))
        if self._question.by == "neuron":
            turned = lru_cache(maxsize=1)(self._rotated)
            best = (
                table[:, np.argsort(-inner[at], kind="stable")[: sizes[-1]]]
                for at, (table, inner) in enumerate(map(turned, bands))
            )
            yield self._curve(ROTATED, [each for each in sizes if each <= count], 1, best)

    def _rotated(self, band: int) -> tuple[Tensor, Floats]:
        """Return a layer in a random orthonormal basis, and each round's scores of its axes."""
        table = self._tables.columns(band, slice(None)).astype(np.float32)
        generator = Stream.SITES.generator(self._question.scan.seed)
        table -= table.mean(0)
        for _ in range(3):  # random signs and a cosine transform mix as a dense rotation would
            signs = generator.choice(np.array([-1, 1], np.float32), table.shape[1])
            table = fft.dct(table * signs, norm="ortho", overwrite_x=True)
        turned = standardised(table)
        step = max(1, _CHUNK_NUMBERS // (len(table) * self._ridge.targets.shape[1]))
        inner = [self._ridge.scores(own.contiguous(), 1).inner for own in turned.split(step, 1)]
        return self._ridge.freed(turned), np.hstack(inner)

    def _crossing(self, varied: str, places: Sequence[Place]) -> Crossing:
        ridge, rounds = self._ridge, self._design.rounds

        def tables() -> Iterator[Tensor]:
            return (ridge.freed(self._tables.of_places([place])) for place in places)

        weights = [[next(ridge.nested(t, [t.shape[1]], each)) for each in rounds] for t in tables()]
        by_round = [torch.cat(own, 1) for own in zip(*weights, strict=True)]
        scores = []
        for table in tables():
            outputs = torch.empty(len(self._blocks), by_round[0].shape[1])
            for at, (each, own) in enumerate(zip(rounds, by_round, strict=True)):
                outputs[self._design.round_of == at] = ridge.predicted(table, own, each)
            scores.append(self._ranking(outputs.view(len(outputs), len(places), -1)))
        matrix = tuple(map(tuple, np.transpose(scores).astype(float).round(4).tolist()))
        return Crossing(
            varied, "auroc" if ridge.is_plain_classes else "correlation", tuple(places), matrix
        )

    def _ranking(self, outputs: Tensor) -> Floats:
        """Return how well each site's outputs [tested, sites, K] rank the labels, in the mean."""
        ridge, columns = self._ridge, range(outputs.shape[2])
        if ridge.is_plain_classes:
            labels = self._design.examples.labels[self._design.tested] - (len(columns) == 1)
            present = [k for k in columns if 0 < np.mean(labels == k) < 1]
            by_class = [auroc(outputs[..., k], labels == k) for k in present]
            return np.asarray(np.mean(by_class or [np.full(outputs.shape[1], 0.5)], 0))
        ours, theirs = (each - each.mean(0) for each in (outputs, ridge.wanted[:, None]))
        return torch.cosine_similarity(ours, theirs, 0).mean(1).numpy()
