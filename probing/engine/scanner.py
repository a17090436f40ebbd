"""Answering a question: validating each site, scoring the choice among them, and its probe."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import ceil, inf
from pathlib import Path
from typing import Any

import numpy as np
import torch

from probing.core.examples import Ints, are_classes
from probing.core.interventions import FEWEST_CONTROLS
from probing.core.objectives import OBJECTIVES, Predictions
from probing.core.objectives.numbering import positive_class
from probing.core.records import (
    Procedure,
    Result,
    Stop,
)
from probing.core.solvers import SOLVERS, is_stepped
from probing.core.spec import Fit, Representation
from probing.core.tasks import counterpart, reads
from probing.corpus.repeats import identities
from probing.encoders.vectors import Held
from probing.engine import learners
from probing.engine.design import Design
from probing.engine.held_out import Scorer
from probing.engine.model_answer import ModelAnswer
from probing.engine.question import DRAWS_A_SEED, Question, Site, candidates
from probing.engine.reading import read_sites
from probing.engine.rivals import SHUFFLE, Rivals
from probing.engine.token_probes import TokenProbes
from probing.engine.validation import Validation, choose, joined, validate
from probing.errors import InputError
from probing.findings.mistakes import Mistake, worst
from probing.findings.scans import PROBED
from probing.progress import progress_bar
from probing.torch_state import plain_torch
from probing.training.options import TrainerOptions, device_name
from probing.training.probe_file import holds_probe, probe_path
from probing.training.run import input_facts, provenance, threads
from probing.training.saved import open_probe
from probing.training.scoring import has_one_vector_a_row
from probing.training.track_record import HeldOut, Scored, TrackRecord, fingerprints
from probing.training.trained import TrainedProbe, weighed
from probing.training.views import raw_batches
from probing.training.workload import Workload


class Scanner:
    """Gives the results of a question's fits. With a `root`, each validation is made only once."""

    def __init__(
        self, question: Question, options: TrainerOptions, root: Path | None,
        steering_controls: int = FEWEST_CONTROLS,
    ) -> None:  # fmt: skip
        self.question, self._options, self._root = question, options, root
        self._steering_controls = steering_controls
        self._objective = OBJECTIVES[question.data.objective]
        self.sites = {fit: at for sites in question.kinds.values() for fit, at in sites.items()}
        self._validations: dict[Fit, Validation] = {}
        self._last_probes: dict[Fit, learners.Probes | TokenProbes] = {}
        self._of_rounds: dict[Fit, list[HeldOut]] = {}
        self._facts: dict[Representation, dict[str, float]] = {}

    @cached_property
    def design(self) -> Design:
        examples = self.question.sites[0].source.load([], "cpu").examples
        return Design.of(self.question.data, examples)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.question.data, self.design)

    def announced(self, todo: Sequence[Fit]) -> Iterator[Fit]:
        """Yield these fits, with their progress shown. Each model first reads all their layers."""
        sites = [self.sites[fit] for fit in todo if not fit.among]
        beside = *self.question.answers, *self.question.embeddings
        read_sites([*sites, *beside] if sites else [], device_name(self._options))
        with progress_bar("Probing", len(todo), "fit", leave=False) as progress:
            for fit in todo:
                yield fit
                progress.update()

    @plain_torch()
    def result(self, fit: Fit) -> Result:
        with threads(self._options.threads):
            if not fit.among:
                return self._result(fit, fit, self.validation(fit), [fit])
            members = list(self.question.procedures[fit])
            chosen, found = self.choice(members)
            result = self._result(fit, chosen[-1], found, members)
            procedure = Procedure(chosen[-1].key)
            if fit == self.question.answer:
                if result.stop == "diverged":
                    raise InputError(
                        "every probe diverged; leave standardize on, or use a solved probe"
                    )
                procedure = Rivals(self).added_to(procedure)
            return replace(result, procedure=procedure)

    @cached_property
    def answer(self) -> tuple[list[Fit], Validation]:
        """The fit that each round chooses, with the final choice last, and their predictions."""
        return self.choice(list(self.question.procedures[self.question.answer]))

    @property
    def best_site(self) -> Site:
        return self.sites[self.answer[0][-1]]

    @cached_property
    @plain_torch()
    def probe(self) -> TrainedProbe:
        """The final choice, trained on the train split, or else on all rows."""
        fit, choice = self.answer[0][-1], int(self.answer[1].candidates[-1])
        recipe = candidates(fit)[choice]
        # Under its own key, a plain fit's file would hold the probe of that fit's result.
        path = self._root and probe_path(self._root, self.question.answer)
        if path and holds_probe(path, recipe):
            probe = open_probe(path, trust_code=True)  # the job itself names this class
            held = 0 if probe.control_directions is None else len(probe.control_directions)
            if probe.spread is None or held == self._steering_controls:
                probe.reader = self.best_site.reader  # the model's folder may have moved since
                return probe
        probe = self.probes(fit).trained(choice, self.design.training)
        _calibrate(probe, self.answer[1], -1)
        probe.reader = self.best_site.reader
        if probe.spread is not None and self._steering_controls:
            probe.control_directions = self._control_directions(fit, choice)
        if self.detects:
            probe.record = self._track_record(probe)
        if path:
            probe.save(path)
        return probe

    @property
    def detects(self) -> bool:
        """Whether the probe looks for one class of two, and so can become a monitor."""
        data, classes = self.question.data, self.design.examples.classes
        return (
            self._objective.exclusive
            and not data.contrast
            and positive_class(data, classes) is not None
        )

    def _track_record(self, final: TrainedProbe) -> TrackRecord:
        """Return what a monitor needs of the scan: the held-out scores, and what was trained on."""
        design, chosen, question = self.design, self.answer[0], self.question
        if question.data.tests_folds:
            # One reader serves them all, so a round that chose another model is left out.
            own = (fit for fit in chosen[:-1] if self.sites[fit].model == self.best_site.model)
            rounds = [each for fit in dict.fromkeys(own) for each in self.held_out_by_round(fit)]
        else:
            rounds = [replace(self._held_out(final, chosen[-1], design.tested), probe=None)]
        used = np.union1d(design.training, design.choosing)
        inputs = [question.texts[at] for at in used] if question.texts else None
        seen = fingerprints(inputs or raw_batches(self._workload(chosen[-1]), chosen[-1], used))
        return TrackRecord(rounds, (*dict.fromkeys(question.parts or ()),), np.unique(seen))

    def held_out_by_round(self, fit: Fit) -> list[HeldOut]:
        """Return the probe of each round that chose this fit, with its scores on its test rows."""
        if fit not in self._of_rounds:
            design, found = self.design, self.validation(fit)
            rounds = [at for at, own in enumerate(self.answer[0][:-1]) if own == fit]
            trials = [design.rounds[at].outer for at in rounds]
            trains = [design.rows(*trial.train) for trial in trials]
            probes = self.probes(fit).of_rounds(found.candidates[rounds].tolist(), trains)
            self._of_rounds[fit] = [
                self._held_out(_calibrate(probe, found, at), fit, design.rows(trial.held_out))
                for at, trial, probe in zip(rounds, trials, probes, strict=True)
                if probe is not None
            ]
        return self._of_rounds[fit]

    def _held_out(self, probe: TrainedProbe, fit: Fit, rows: Ints) -> HeldOut:
        examples, texts, parts = self.design.examples, self.question.texts, self.question.parts
        workload, own = self._workload(fit), [texts[at] for at in rows] if texts else None
        if fit.probe.windows:
            scored = Scored.of(
                probe, [workload.vectors[fit.representation][examples.rows[rows]]], own
            )
        else:
            scored = Scored.of_batches(probe, raw_batches(workload, fit, rows), own)
        part = identities(parts)[rows] if parts else np.zeros_like(rows)
        return HeldOut(probe, scored, examples.labels[rows], examples.sentences[rows], part)

    def _control_directions(self, fit: Fit, candidate: int) -> torch.Tensor:
        """Return directions of the final probe as shuffled labels give them, to steer beside it.

        A probe of many classes has many directions that are all but independent, and gives several.
        """
        examples, count = self.design.examples, self._steering_controls
        labels, each = examples.labels[self.design.training], max(1, len(examples.classes) // 3)
        sizes = np.bincount(labels) if are_classes(labels) else labels.std(0) > 0
        commonest = np.argsort(-sizes.astype(int), kind="stable")[:each]
        shuffled = self.shuffled(fit, candidate, ceil(count / len(commonest)))
        found = self.probes(fit).directions(shuffled, self.design.training)
        return torch.from_numpy(np.vstack([own[commonest] for own in found])[:count]).float()

    @cached_property
    @plain_torch()
    def attention(self) -> list[list[tuple[str, float]]]:
        """The tokens of each tested example with their weights, by the probe of its own round."""
        design, chosen = self.design, self.answer[0]
        if not SOLVERS[chosen[-1].probe.solver].pools:
            return []
        found: dict[int, Any] = {}
        for each, fit in zip(design.rounds, chosen, strict=False):
            probes, tested = self.probes(fit), design.rows(each.outer.held_out)
            probe = probes.trained(0, design.rows(*each.outer.train))
            rows = design.examples.rows[tested]
            weights = weighed(probe, [probes.workload.vectors[name][rows] for name in reads(fit)])
            found |= zip(tested.tolist(), weights, strict=True)
        return [found[example] for example in design.tested.tolist()]

    def mistakes(self, texts: Iterable[str], most: int) -> list[Mistake]:
        """Return the answer's worst errors. `texts` shows each tested example."""
        examples, found = self.design.examples, self.answer[1]
        scored = Predictions(found.outputs, examples.labels[self.design.tested])
        if examples.items is not None:
            scored = replace(scored, items=examples.items[self.design.tested])
        return worst(self._objective, scored, found.losses, examples.classes, texts, most)

    def _workload(self, fit: Fit) -> Workload:
        return self.sites[fit].source.load(reads(fit), device_name(self._options))

    def probes(self, fit: Fit) -> learners.Probes | TokenProbes:
        """Return a fit's learner. The last is kept, since its decomposition is dear but large."""
        if fit not in self._last_probes:
            kind = TokenProbes if fit.probe.windows else learners.Probes
            self._last_probes = {fit: kind(candidates(fit), self._workload(fit), self._options)}
        return self._last_probes[fit]

    @plain_torch()
    def validation(self, fit: Fit) -> Validation:
        if fit not in self._validations:
            path = self._root and self._root / "validations" / f"{fit.key}.npz"
            found = Validation.load(path) if path else None
            if found is None:
                probes = self.probes(fit)
                found = validate(probes, self.design, self._objective)
                if isinstance(probes, learners.Probes) and has_one_vector_a_row(fit):
                    views, plain = probes.views, candidates(fit)[0]
                    decomposed = probes.shared.decomposed if probes.shared else None
                    test = views.vector_test(plain, fit.shuffles, decomposed)
                    if fit.data.tests_folds and not is_stepped(fit):
                        found = replace(found, evidence=test.evidence())
                    limit = test.limit(views[plain].values)
                    nats = inf if limit.nats is None else limit.nats
                    found = replace(found, limit=np.array([nats, limit.rows_needed]))
                if path:
                    found.save(path)
            self._validations[fit] = found
        return self._validations[fit]

    def choice(self, fits: Sequence[Fit]) -> tuple[list[Fit], Validation]:
        if (picks := self.question.picks) and [*fits] == [*self.question.kinds[PROBED]]:
            chosen = [self.question.fits_at(site, None)[0] for site in picks]
            return chosen, joined([*map(self.validation, chosen)], self.design)
        numbers, found = choose([self.validation(fit) for fit in fits], self.design)
        return [fits[number] for number in numbers], found

    def _result(self, fit: Fit, chosen: Fit, found: Validation, members: Sequence[Fit]) -> Result:
        """Score the predictions of a choice among `members`, of which `chosen` is the final one."""
        scorer, workload, choice = self.scorer, self._workload(chosen), found.candidates[-1]
        if (vectors := reads(chosen)[-1]) not in self._facts:
            self._facts[vectors] = input_facts(workload, vectors)
        result = Result(
            *(fit, "diverged", 0, 0, (), None, None, scorer.summary),
            provenance=provenance(device_name(self._options)),
            unknown_words=workload.unknown_words.get(vectors, 0),
            facts=self._facts[vectors],
        )
        if not np.isfinite(found.best_losses[-1]):
            return result
        final, windows = candidates(chosen)[choice].probe, chosen.probe.windows
        # [strengths, windows]
        losses = found.inner_losses[-1].reshape(-1, len(windows) or 1) / len(found.dev_losses)
        solved: Stop = "solved" if found.converged[choice] else "unconverged"
        return replace(
            result,
            stop="patience" if is_stepped(fit) else solved,
            dev=scorer.dev(found),
            test=scorer.tested(found, fit, [self.validation(each) for each in members]),
            path_losses=tuple(losses.min(1).tolist()) if chosen.probe.path else (),
            strength=final.strength,
            window_losses=tuple(losses.min(0).tolist()) if windows else (),
            window=final.windows[0] if windows else None,
        )

    @cached_property
    def model_answer(self) -> ModelAnswer | None:
        """The own answer of the model that was chosen, if it gives one."""
        for site in (each for each in self.question.answers if each.model == self.best_site.model):
            workload = site.source.load([site.representation], device_name(self._options))
            given = np.asarray(workload.vectors[site.representation], np.float64)
            return ModelAnswer(
                given[self.design.examples.rows[:, 0]], self.question.data, self.design
            )
        return None

    @cached_property
    def transfer_inputs(self) -> list[tuple[Held, float]]:
        """The best site's vectors of each transfer set, and the share that was trained on."""
        return [each.read(self.best_site, self.design.training) for each in self.question.transfer]

    def shuffled(self, fit: Fit, candidate: int, count: int) -> list[Fit]:
        """Return copies of one candidate, each of which learns another shuffle of the labels."""
        probe, first = candidates(fit)[candidate], self.question.seed * DRAWS_A_SEED
        seeds = range(first, first + count)
        return [counterpart(probe, "control_task", unit=SHUFFLE, task_seed=s) for s in seeds]


def _calibrate(probe: TrainedProbe, found: Validation, round_number: int) -> TrainedProbe:
    """Give a probe of tokens the scale that its round found on held-out rows, and return it."""
    if len(found.calibration):
        probe.rescale(*found.calibration[round_number].tolist())
    return probe
