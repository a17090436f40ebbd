"""Answering a question: validating each site, scoring the choice among them, and its baselines."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import ceil, inf
from pathlib import Path
from typing import Any

import numpy as np
import torch

from probing.core import permutation
from probing.core.controls import CONTROLS
from probing.core.examples import Ints, are_classes
from probing.core.interventions import FEWEST_CONTROLS
from probing.core.objectives import OBJECTIVES, Predictions
from probing.core.objectives.numbering import positive_class
from probing.core.records import (
    Baseline,
    Breakdown,
    Conditioned,
    OtherRows,
    Procedure,
    Result,
    Scores,
    Stop,
)
from probing.core.solvers import SOLVERS, is_stepped
from probing.core.spec import Fit, Representation
from probing.core.tasks import counterpart, reads
from probing.corpus.pairs import giveaway
from probing.corpus.repeats import identities
from probing.corpus.spans import Spanned
from probing.encoders.cache import one_pass
from probing.encoders.vectors import Held
from probing.engine import learners
from probing.engine.calibration import Line
from probing.engine.design import Design
from probing.engine.held_out import Scorer
from probing.engine.model_answer import ModelAnswer
from probing.engine.question import DRAWS_A_SEED, Question, Site, candidates
from probing.engine.sources.texts import TextSource
from probing.engine.token_probes import TokenProbes
from probing.engine.validation import Validation, choose, joined, validate
from probing.errors import InputError
from probing.findings.mistakes import Mistake, heaviest, worst
from probing.findings.scans import CALIBRATED_ANSWER, MODEL_ANSWER, PROBED, UNTRAINED
from probing.grouping import group_by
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

SHUFFLED_RUNS = 5  # that the baseline of shuffled labels is the mean of
NULL_PROBES = 99  # that a transfer is set against; 19 where they are slow to train
_SHUFFLE = "swapped_groups"
_MOST_AT_ONCE = 300  # tables in one pass: each has two open files, and a process may have 1,024
_ATTENDED = 5  # tokens that an answer names


class Scanner:
    """Gives the results of a question's fits. With a `root`, each validation is made only once."""

    def __init__(
        self, question: Question, options: TrainerOptions, root: Path | None,
        steering_controls: int = FEWEST_CONTROLS,
    ) -> None:  # fmt: skip
        self.question, self._options, self._root = question, options, root
        self._steering_controls = steering_controls
        self._objective = OBJECTIVES[question.data.objective]
        self._sites = {fit: at for sites in question.kinds.values() for fit, at in sites.items()}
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
        sites = [self._sites[fit] for fit in todo if not fit.among]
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
                return self._result(fit, fit, self._validation(fit), [fit])
            members = list(self.question.procedures[fit])
            chosen, found = self._choice(members)
            result = self._result(fit, chosen[-1], found, members)
            procedure = Procedure(chosen[-1].key)
            if fit == self.question.answer:
                if result.stop == "diverged":
                    raise InputError(
                        "every probe diverged; leave standardize on, or use a solved probe"
                    )
                procedure = self._with_rivals(procedure, chosen, found)
            return replace(result, procedure=procedure)

    @cached_property
    def answer(self) -> tuple[list[Fit], Validation]:
        """The fit that each round chooses, with the final choice last, and their predictions."""
        return self._choice(list(self.question.procedures[self.question.answer]))

    @property
    def best_site(self) -> Site:
        return self._sites[self.answer[0][-1]]

    @cached_property
    @plain_torch()
    def probe(self) -> TrainedProbe:
        """The final choice, trained on all rows outside a test split."""
        fit, choice = self.answer[0][-1], int(self.answer[1].candidates[-1])
        recipe = candidates(fit)[choice]
        # Under its own key, a plain fit's file would hold the probe of that fit's result.
        path = self._root and probe_path(self._root, self.question.answer)
        if path and holds_probe(path, recipe):
            probe = open_probe(path, trust_code=True)  # the job itself names this class
            held = 0 if probe.control_directions is None else len(probe.control_directions)
            if probe.spread is None or held == self._steering_controls:
                return probe
        probe = self._probes(fit).trained(choice, self.design.training)
        _calibrate(probe, self.answer[1], -1)
        probe.reader = self.best_site.reader
        if probe.spread is not None and self._steering_controls:
            probe.control_directions = self._control_directions(fit, choice)
        if self._detects:
            probe.record = self._track_record(probe)
        if path:
            probe.save(path)
        return probe

    @property
    def _detects(self) -> bool:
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
            own = (fit for fit in chosen[:-1] if self._sites[fit].model == self.best_site.model)
            rounds = [each for fit in dict.fromkeys(own) for each in self._held_out_by_round(fit)]
        else:
            rounds = [replace(self._held_out(final, chosen[-1], design.tested), probe=None)]
        used = np.union1d(design.training, design.choosing)
        inputs = [question.texts[at] for at in used] if question.texts else None
        seen = fingerprints(inputs or raw_batches(self._workload(chosen[-1]), chosen[-1], used))
        return TrackRecord(rounds, (*dict.fromkeys(question.parts or ()),), np.unique(seen))

    def _held_out_by_round(self, fit: Fit) -> list[HeldOut]:
        """Return the probe of each round that chose this fit, with its scores on its test rows."""
        if fit not in self._of_rounds:
            design, found = self.design, self._validation(fit)
            rounds = [at for at, own in enumerate(self.answer[0][:-1]) if own == fit]
            trials = [design.rounds[at].outer for at in rounds]
            trains = [design.rows(*trial.train) for trial in trials]
            probes = self._probes(fit).of_rounds(found.candidates[rounds].tolist(), trains)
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
        shuffled = self._shuffled(fit, candidate, ceil(count / len(commonest)))
        found = self._probes(fit).directions(shuffled, self.design.training)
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
            probes, tested = self._probes(fit), design.rows(each.outer.held_out)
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
        return self._sites[fit].source.load(reads(fit), device_name(self._options))

    def _probes(self, fit: Fit) -> learners.Probes | TokenProbes:
        """Return a fit's learner. The last is kept, since its decomposition is dear but large."""
        if fit not in self._last_probes:
            kind = TokenProbes if fit.probe.windows else learners.Probes
            self._last_probes = {fit: kind(candidates(fit), self._workload(fit), self._options)}
        return self._last_probes[fit]

    @plain_torch()
    def _validation(self, fit: Fit) -> Validation:
        if fit not in self._validations:
            path = self._root and self._root / "validations" / f"{fit.key}.npz"
            found = Validation.load(path) if path else None
            if found is None:
                probes = self._probes(fit)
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

    def _choice(self, fits: Sequence[Fit]) -> tuple[list[Fit], Validation]:
        if (picks := self.question.picks) and [*fits] == [*self.question.kinds[PROBED]]:
            chosen = [self.question.fits_at(site, None)[0] for site in picks]
            return chosen, joined([*map(self._validation, chosen)], self.design)
        numbers, found = choose([self._validation(fit) for fit in fits], self.design)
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
            test=scorer.tested(found, fit, [self._validation(each) for each in members]),
            path_losses=tuple(losses.min(1).tolist()) if chosen.probe.path else (),
            strength=final.strength,
            window_losses=tuple(losses.min(0).tolist()) if windows else (),
            window=final.windows[0] if windows else None,
        )

    def _with_rivals(self, bare: Procedure, chosen: Sequence[Fit], found: Validation) -> Procedure:
        question, design, scorer = self.question, self.design, self.scorer
        baselines = [Baseline("shuffled labels", tuple(self._on_shuffled_labels(chosen)))]
        baselines += [Baseline(name, (scorer.test(each),)) for name, each in self._baselines()]
        items, said = design.examples.items, self.model_answer
        if said:
            baselines.append(Baseline(MODEL_ANSWER, (scorer.test(said.raw, trained=False),)))
            baselines.append(Baseline(CALIBRATED_ANSWER, (scorer.test(said.calibrated),)))
        if items is not None and question.texts:
            bare = replace(bare, giveaway=giveaway(question.texts, design.examples.labels, items))
            bare = replace(bare, lengths=said.lengths() if said else None)
        breakdowns = (
            Breakdown(
                name, self._parts(found, values), self._parts(said.raw, values) if said else ()
            )
            for name, values in question.breakdowns.items()
        )
        leaders = Counter(token for token, _ in map(heaviest, self.attention))
        return replace(
            bare,
            baselines=tuple(baselines),
            transfer=tuple(self._transfer(found)),
            beyond=tuple(self._conditioned(chosen)),
            parts=self._parts(found, question.parts) if question.parts else (),
            breakdowns=tuple(breakdowns),
            attended=tuple((t, n / leaders.total()) for t, n in leaders.most_common(_ATTENDED)),
        )

    def _parts(self, found: Validation, names: Sequence[str]) -> tuple[OtherRows, ...]:
        """Score the tested examples of each name alone."""
        tested = np.array(names, object)[self.design.tested]
        return tuple(
            self.scorer.part(name, found, tested == name) for name in dict.fromkeys(tested)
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

    def _transfer(self, found: Validation) -> Iterator[OtherRows]:
        """Score the probe on each transfer set, against probes trained on shuffled labels.

        Any direction may happen to sort another set's labels, so chance there is not AUROC 0.5.
        """
        if not (sets := self.question.transfer):
            return
        fit, vectors = self.answer[0][-1], [each for each, _ in self.transfer_inputs]
        slow = is_stepped(fit) or fit.probe.windows or self.probe.direction.size >= 2**15
        count = FEWEST_CONTROLS if slow else NULL_PROBES
        shuffled = self._shuffled(fit, int(found.candidates[-1]), count)
        probes = replace(self._probes(fit), fits=shuffled)
        ours = [self.probe.outputs(each) for each in vectors]
        theirs = probes.on_other_rows(self.design.training, vectors)
        agreements = [[*map(self.scorer.agreement, sets, ours)]]
        agreements += ([*map(self.scorer.agreement, sets, each)] for each in theirs)
        # Either sign counts, and each shuffle's largest over the sets allows for their number.
        sizes = np.abs(agreements) / np.maximum(np.linalg.norm(agreements[1:], axis=0), 1e-12)
        for at, (other, outputs) in enumerate(zip(sets, ours, strict=True)):
            rows = self.scorer.elsewhere(other, outputs, found, self.transfer_inputs[at][1])
            p_value = (1 + np.sum(sizes[1:].max(1) >= sizes[0, at] - 1e-6)) / len(sizes)
            yield replace(rows, scores=replace(rows.scores, p_value=float(p_value)))

    def _conditioned(self, chosen: Sequence[Fit]) -> Iterator[Conditioned]:
        """Score each confound alone, and with the vectors of the site that each round chose."""
        confounds, final = [*self.question.beyond], chosen[-1]
        if self.model_answer and has_one_vector_a_row(final) and not is_stepped(final):
            confounds += filter(None, [self.model_answer.confound])
        if not confounds or self.question.picks:  # a map has its own test
            return
        data, design, objective = self.question.data, self.design, self._objective
        evidence, together = defaultdict(list), {}
        for fit in self.question.procedures[self.question.answer]:
            probes, plain = self._probes(fit), candidates(fit)[0]
            assert isinstance(probes, learners.Probes)
            views = probes.views
            test = views.vector_test(plain, fit.shuffles)
            for each in confounds:
                evidence[each].append(test.evidence_beyond(np.hstack([each.features, each.cells])))
                if fit in chosen:
                    every = views.tensor(np.arange(len(each.features)))
                    vectors = views[plain].inputs[every].cpu().numpy()
                    learner = learners.conditional(each.features, vectors, data, design.examples)
                    together[each, fit] = validate(learner, design, objective)
        # Pairs are shuffled one by one where their groups are few, and that is no test of groups.
        many_groups = (
            test.has_many_groups and len({*design.examples.sentences}) >= permutation.FEW_GROUPS
        )
        for each in confounds:
            learner = learners.conditional(each.features, None, data, design.examples)
            alone = self.scorer.test(validate(learner, design, objective))
            both = self.scorer.test(joined([together[each, fit] for fit in chosen], design))
            both = replace(both, p_value=permutation.p_value(evidence[each]))
            yield Conditioned(each.name, alone, both, each.whole and many_groups)

    def _shuffled(self, fit: Fit, candidate: int, count: int) -> list[Fit]:
        """Return copies of one candidate, each of which learns another shuffle of the labels."""
        probe, first = candidates(fit)[candidate], self.question.seed * DRAWS_A_SEED
        seeds = range(first, first + count)
        return [counterpart(probe, "control_task", unit=_SHUFFLE, task_seed=s) for s in seeds]

    def _baselines(self) -> Iterator[tuple[str, Validation]]:
        """Yield each baseline's name and its predictions, in the rounds of the probe's design."""
        question, examples, model = self.question, self.design.examples, self.best_site.model
        yield "prior", self.scorer.prior
        zeros: dict[Fit, Site] = {}
        for site in (each for each in question.embeddings if each.model == model):
            zeros |= dict.fromkeys(question.fits_at(site, question.erasure), site)
        if zeros:
            self._sites |= zeros
            yield "layer 0", self._choice([*zeros])[1]
        if question.texts:
            texts = [" | ".join(t.words) if isinstance(t, Spanned) else t for t in question.texts]
            for name, learner in (
                ("length", learners.length(texts, question.data, examples)),
                ("bag of words", learners.bag_of_words(texts, examples, self._objective)),
            ):
                yield name, validate(learner, self.design, self._objective)
        twins: Mapping[Fit, Site] = question.kinds.get(UNTRAINED, {})
        if fits := [fit for fit, site in twins.items() if site.model == model]:
            yield UNTRAINED, self._choice(fits)[1]

    def _on_shuffled_labels(self, chosen: Sequence[Fit]) -> Iterator[Scores]:
        """Score the very probes that the rounds chose, each trained on shuffled labels instead."""
        design, first = self.design, self.question.seed * DRAWS_A_SEED
        seeds = range(first, first + SHUFFLED_RUNS)
        outputs = np.empty((len(seeds), *self.answer[1].outputs.shape), np.float32)
        by_fit = group_by(range(len(design.rounds)), chosen.__getitem__)
        # The final choice comes last, so that the user's probe finds its decomposition at hand.
        for fit in sorted(by_fit, key=chosen[-1].__eq__):
            rounds, strengths = by_fit[fit], self._validation(fit).candidates
            trials = [design.rounds[at].outer for at in rounds]
            tasks = [learners.Task(design.rows(*t.train), design.rows(t.held_out)) for t in trials]
            fits = [self._shuffled(fit, strengths[at], SHUFFLED_RUNS) for at in rounds]
            for at, own in zip(rounds, self._probes(fit).of_controls(tasks, fits), strict=True):
                lines = self._validation(fit).calibration
                outputs[:, design.round_of == at] = Line(*lines[at])(own) if len(lines) else own
            if self._detects and self.question.data.tests_folds:
                self._held_out_by_round(fit)  # while this fit's decomposition is at hand
        for seed, own in zip(seeds, outputs, strict=True):
            labels = CONTROLS[_SHUFFLE].labels(design.examples, self._objective, seed)
            shuffled = replace(design, examples=replace(design.examples, labels=labels))
            yield Scorer(self.question.data, shuffled).untuned(own)


def _calibrate(probe: TrainedProbe, found: Validation, round_number: int) -> TrainedProbe:
    """Give a probe of tokens the scale that its round found on held-out rows, and return it."""
    if len(found.calibration):
        probe.rescale(*found.calibration[round_number].tolist())
    return probe


def read_sites(sites: Sequence[Site], device: str) -> None:
    """Read the vectors of these sites, with each model loaded once for all of its own."""
    for of_model in group_by(sites, _network_of).values():
        first, by_source, _kept_loaded = of_model[0], group_by(of_model, lambda s: s.source), None
        if isinstance(first.source, TextSource) and len(by_source) > 1:
            from probing.encoders.transformer.opening import keep_open  # slow to import

            _kept_loaded = keep_open(first.source.encoder, first.representation, device)
        for source, own in by_source.items():
            layers = (each for at in own for each in at.representation.mix or [at.representation])
            for some in group_by(dict.fromkeys(layers), one_pass).values():
                for start in range(0, len(some), _MOST_AT_ONCE):
                    source.load(some[start : start + _MOST_AT_ONCE], device)


def _network_of(site: Site) -> object:
    return site.model, site.representation.untrained_seed
