"""Answering a map's question: scoring and testing every site, and then the choice among them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from probing.core.examples import Floats
from probing.core.interventions import FEWEST_CONTROLS
from probing.core.maps import Located, Mapped, Numbers, Place
from probing.core.objectives import OBJECTIVES
from probing.core.permutation import FEW_GROUPS, Shuffling
from probing.core.records import Result
from probing.core.site_test import NO_EVIDENCE, SiteTest
from probing.core.spec import Fit, content_hash, digest
from probing.engine.execute import open_store
from probing.engine.map_details import MOST_SITES, MapDetails, Tables
from probing.engine.map_question import MapQuestion
from probing.engine.reading import read_sites
from probing.engine.scanner import Scanner
from probing.engine.site_ridge import SiteRidge, auroc
from probing.errors import InputError
from probing.findings.intervals import SIGNIFICANT
from probing.findings.maps import SiteMap, corrected
from probing.progress import progress_bar
from probing.torch_state import plain_torch
from probing.training.options import TrainerOptions, device_name
from probing.training.probe_file import probe_path
from probing.training.run import provenance, threads
from probing.training.trained import TrainedProbe


class Locator:
    """Gives the results of a map's fits. It holds some thousand columns of one table at a time."""

    def __init__(
        self, question: MapQuestion, options: TrainerOptions, root: Path | None,
        steering_controls: int = FEWEST_CONTROLS,
    ) -> None:  # fmt: skip
        self.question, self._options, self._root = question, options, root
        self._steering_controls, self._results = steering_controls, dict[Fit, Result]()
        self._tables = Tables(question.bands, device_name(options))

    def announced(self, todo: Sequence[Fit]) -> Iterator[Fit]:
        """Yield these fits, with their progress shown. Each model first reads all their layers."""
        question = self.question
        pairs = zip(question.band_fits, question.bands, strict=True)
        if sites := [band.site for fit, band in pairs if fit in todo]:
            _ = self._ridge  # which refuses what it must before the long work
            read_sites([*sites, *question.scan.embeddings], device_name(self._options))
        with progress_bar("Mapping", len(todo), "layer", leave=False) as progress:
            for fit in todo:
                yield fit
                progress.update()

    @plain_torch()
    def result(self, fit: Fit) -> Result:
        if self._root and fit.key in (stored := open_store(self._root).read()):
            return stored[fit.key]
        if fit not in self._results:
            with threads(self._options.threads):
                self._results[fit] = self._located() if fit.among else self._mapped(fit)
        return self._results[fit]

    @cached_property
    def scanner(self) -> Scanner:
        """The scan of the site that each round has chosen, with the usual probe and baselines."""
        return self._scanner([[ranking[0]] for ranking in self._rankings])

    @cached_property
    def probe(self) -> TrainedProbe:
        """The probe on the best sites together."""
        found = SiteMap(self.result(self.question.answer), self._maps)
        kept = found.located.kept
        probe = (self._scanner([kept] * len(self._rankings)) if kept[1:] else self.scanner).probe
        probe.p_value, probe.classes = found.p_value, self.question.classes or probe.classes
        if self._root:
            probe.save(probe_path(self._root, self.question.answer))
        return probe

    def _scanner(self, by_round: Sequence[Sequence[Place]]) -> Scanner:
        sites = {own: self.question.site_of(own) for own in dict.fromkeys(map(tuple, by_round))}
        picks = [sites[tuple(own)] for own in by_round]
        scan = replace(self.question.scan, sites=[*sites.values()], picks=picks)
        return Scanner(scan, self._options, self._root, self._steering_controls)

    @cached_property
    def _plain(self) -> Scanner:
        return Scanner(self.question.scan, self._options, None)

    @cached_property
    def _ridge(self) -> SiteRidge:
        scan, design = self.question.scan, self._plain.design
        if design.examples.rows.shape[1] > 1:
            raise InputError("a map needs labels of one text, word or span, and not of a pair")
        if scan.beyond and len(np.unique(design.examples.sentences)) < FEW_GROUPS:
            raise InputError(f"a map with beyond needs at least {FEW_GROUPS} groups")
        confound = np.hstack([each.features for each in scan.beyond]) if scan.beyond else None
        return SiteRidge(design, OBJECTIVES[scan.data.objective], confound)

    def _mapped(self, fit: Fit) -> Result:
        at, ridge = self.question.band_fits.index(fit), self._ridge
        size, examples = self.question.bands[at].size, ridge.design.examples
        two_classes = ridge.is_plain_classes and len(examples.classes) == 2
        evidence, null, inner, hashes = [], [], [], []
        scores: dict[str, list[Floats]] = {"explained": [], "accuracy": [], "auroc": []}
        for table in self._tables.in_chunks(at, ridge.targets.shape[1]):
            hashes.append(content_hash(table.numpy()))
            tested = self._evidence(fit, table, size)
            null.append(tested[:, 1:].max(0))
            found = ridge.scores(table, size)
            inner.append(found.inner)
            # The test reads all rows. A site whose probe fails on a test split is still not found.
            counts = fit.data.tests_folds or ridge.agree(found.outputs)
            evidence.append(np.where(counts, tested[:, 0], NO_EVIDENCE))
            scores["explained"].append(ridge.explained(found.outputs))
            if ridge.is_plain_classes:
                scores["accuracy"].append(ridge.accuracy(found.outputs))
            if two_classes:
                positive = examples.labels[ridge.design.tested] == 1
                scores["auroc"].append(auroc(found.outputs[..., 0], positive))
        by_round = np.hstack(inner)
        if fit.data.tests_folds:  # no rows are set aside, so the table's own best is the final one
            by_round[-1] = np.concatenate(scores["explained"])
        leaders = tuple(
            tuple((int(site), round(float(own[site]), 6)) for site in best)
            for own in by_round
            for best in [np.argsort(-own, kind="stable")[:MOST_SITES]]
        )
        mapped = Mapped(
            evidence=_rounded(evidence), null=_rounded([np.max(null, 0)]), leaders=leaders,
            content=digest(hashes), **{name: _rounded(own) for name, own in scores.items()},
        )  # fmt: skip
        about = self._plain.scorer.summary, provenance(device_name(self._options))
        return Result(fit, "solved", 0, 0, (), None, None, *about, mapped=mapped)

    def _evidence(self, fit: Fit, table: Tensor, size: int) -> Floats:
        examples, objective = self._ridge.design.examples, OBJECTIVES[fit.data.objective]
        plan = Shuffling.of(examples, np.arange(len(table)), fit.shuffles, fit.data.split_seed)
        columns = objective.tested_columns(examples.labels, len(examples.classes))
        known = [own for each in self.question.scan.beyond for own in (each.features, each.cells)]
        test = SiteTest(table.numpy().__getitem__, columns, plan)
        return test.by_site(size, np.hstack(known) if known else None)

    @cached_property
    def _maps(self) -> list[Mapped]:
        found = [self.result(fit).mapped for fit in self.question.band_fits]
        return [each for each in found if each]

    @cached_property
    def _rankings(self) -> list[list[Place]]:
        """The best sites of the whole map on each round's training rows, and then finally."""
        by_round = zip(*(each.leaders for each in self._maps), strict=True)
        scored = [
            sorted((-score, band, at) for band, own in enumerate(bands) for at, score in own)
            for bands in by_round
        ]
        if self.question.scan.data.tests_folds:  # the final choice may know all rows' p-values
            p_values = corrected(self._maps)
            scored[-1].sort(key=lambda each: p_values[each[1]][each[2]] > SIGNIFICANT)
        return [[(band, at) for _, band, at in own[:MOST_SITES]] for own in scored]

    def _located(self) -> Result:
        question, scanner, p_values = self.question, self.scanner, corrected(self._maps)
        found = scanner.result(scanner.question.answer)
        assert found.test and found.procedure
        details = MapDetails(question, self._tables, self._ridge, self._maps, self._rankings)
        suffice, most_useful = details.how_many()
        first = question.bands[0].site
        located = Located(
            question.by, "" if question.by == "step" else first.model or "",
            tuple(each.name for each in question.scan.beyond), question.tables,
            tuple(ranking[0] for ranking in self._rankings), *details.ties(p_values),
            details.prior_sums, details.curves, suffice,
            tuple(self._rankings[-1][: question.top or suffice or most_useful]),
            details.crossings(), details.excited(p_values),
        )  # fmt: skip
        # The scan's own tests saw only the sites that were chosen, and so would flatter them.
        p_value = min(float(own.min()) for own in p_values)
        test = replace(found.test, p_value=p_value, limit=None)
        procedure = replace(found.procedure, chosen=question.answer.key)
        # A scan warns of extreme vectors, but those are what a neuron that seldom fires gives.
        facts = dict(self._ridge.design.examples.facts)
        return replace(
            found, fit=question.answer, test=test, facts=facts, procedure=procedure, located=located
        )


def _rounded(parts: Sequence[Any]) -> Numbers:
    return tuple(np.concatenate([[], *parts]).round(4).tolist())
