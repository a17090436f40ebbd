"""What a scan's answer is set against: baselines, confounds, other data sets and its own parts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from probing.core import permutation
from probing.core.controls import CONTROLS
from probing.core.interventions import FEWEST_CONTROLS
from probing.core.objectives import OBJECTIVES
from probing.core.records import (
    Baseline,
    Breakdown,
    Conditioned,
    OtherRows,
    Procedure,
    Scores,
)
from probing.core.solvers import is_stepped
from probing.core.spec import Fit
from probing.corpus.pairs import giveaway
from probing.corpus.spans import Spanned
from probing.engine import learners
from probing.engine.calibration import Line
from probing.engine.held_out import Scorer
from probing.engine.question import DRAWS_A_SEED, Site, candidates
from probing.engine.validation import Validation, joined, validate
from probing.findings.mistakes import heaviest
from probing.findings.scans import (
    BAG_OF_WORDS,
    CALIBRATED_ANSWER,
    EMBEDDINGS,
    MODEL_ANSWER,
    UNTRAINED,
)
from probing.grouping import group_by
from probing.training.scoring import has_one_vector_a_row

if TYPE_CHECKING:
    from probing.engine.scanner import Scanner

SHUFFLED_RUNS = 5  # that the baseline of shuffled labels is the mean of
NULL_PROBES = 99  # that a transfer is set against; 19 where they are slow to train
_ATTENDED = 5  # tokens that an answer names
SHUFFLE = "swapped_groups"  # the control task that gives shuffled labels


class Rivals:
    """Scores everything that stands beside the answer of a scanner."""

    def __init__(self, scanner: "Scanner") -> None:
        self._scanner, self._objective = scanner, OBJECTIVES[scanner.question.data.objective]
        self.question, self.design, self.scorer = scanner.question, scanner.design, scanner.scorer

    def added_to(self, bare: Procedure) -> Procedure:
        chosen, found = self._scanner.answer
        question, design, scorer = self.question, self.design, self.scorer
        baselines = [Baseline("shuffled labels", tuple(self._on_shuffled_labels(chosen)))]
        baselines += [Baseline(name, (scorer.test(each),)) for name, each in self._baselines()]
        items, said = design.examples.items, self._scanner.model_answer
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
        leaders = Counter(token for token, _ in map(heaviest, self._scanner.attention))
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

    def _transfer(self, found: Validation) -> Iterator[OtherRows]:
        """Score the probe on each transfer set, against probes trained on shuffled labels.

        Any direction may happen to sort another set's labels, so chance there is not AUROC 0.5.
        """
        if not (sets := self.question.transfer):
            return
        fit, inputs = self._scanner.answer[0][-1], self._scanner.transfer_inputs
        vectors = [each for each, _ in inputs]
        slow = is_stepped(fit) or fit.probe.windows or self._scanner.probe.direction.size >= 2**15
        # A suite multiplies each p-value by its size, and 0.05 must stay within reach.
        fewest = (FEWEST_CONTROLS + 1) * self.question.data.suite - 1
        count = fewest if slow else max(fewest, NULL_PROBES)
        shuffled = self._scanner.shuffled(fit, int(found.candidates[-1]), count)
        probes = replace(self._scanner.probes(fit), fits=shuffled)
        ours = [self._scanner.probe.outputs(each) for each in vectors]
        theirs = probes.on_other_rows(self.design.training, vectors)
        agreements = [[*map(self.scorer.agreement, sets, ours)]]
        agreements += ([*map(self.scorer.agreement, sets, each)] for each in theirs)
        # Either sign counts, and each shuffle's largest over the sets allows for their number.
        sizes = np.abs(agreements) / np.maximum(np.linalg.norm(agreements[1:], axis=0), 1e-12)
        for at, (other, outputs) in enumerate(zip(sets, ours, strict=True)):
            rows = self.scorer.elsewhere(other, outputs, found, inputs[at][1])
            p_value = permutation.p_value([np.append(sizes[0, at], sizes[1:].max(1))])
            yield replace(rows, scores=replace(rows.scores, p_value=p_value))

    def _conditioned(self, chosen: Sequence[Fit]) -> Iterator[Conditioned]:
        """Score each confound alone, and with the vectors of the site that each round chose."""
        confounds, final = [*self.question.beyond], chosen[-1]
        if self._scanner.model_answer and has_one_vector_a_row(final) and not is_stepped(final):
            confounds += filter(None, [self._scanner.model_answer.confound])
        if not confounds or self.question.picks:  # a map has its own test
            return
        data, design, objective = self.question.data, self.design, self._objective
        evidence, together = defaultdict(list), {}
        for fit in self.question.procedures[self.question.answer]:
            probes, plain = self._scanner.probes(fit), candidates(fit)[0]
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

    def _baselines(self) -> Iterator[tuple[str, Validation]]:
        """Yield each baseline's name and its predictions, in the rounds of the probe's design."""
        question, examples = self.question, self.design.examples
        model = self._scanner.best_site.model
        yield "prior", self.scorer.prior
        zeros: dict[Fit, Site] = {}
        for site in (each for each in question.embeddings if each.model == model):
            zeros |= dict.fromkeys(question.fits_at(site, question.erasure), site)
        if zeros:
            self._scanner.sites |= zeros
            yield EMBEDDINGS, self._scanner.choice([*zeros])[1]
        if question.texts:
            texts = [" | ".join(t.words) if isinstance(t, Spanned) else t for t in question.texts]
            for name, learner in (
                ("length", learners.length(texts, question.data, examples)),
                (BAG_OF_WORDS, learners.bag_of_words(texts, examples, self._objective)),
            ):
                yield name, validate(learner, self.design, self._objective)
        twins: Mapping[Fit, Site] = question.kinds.get(UNTRAINED, {})
        if fits := [fit for fit, site in twins.items() if site.model == model]:
            yield UNTRAINED, self._scanner.choice(fits)[1]

    def _on_shuffled_labels(self, chosen: Sequence[Fit]) -> Iterator[Scores]:
        """Score the very probes that the rounds chose, each trained on shuffled labels instead."""
        design, first = self.design, self.question.seed * DRAWS_A_SEED
        seeds = range(first, first + SHUFFLED_RUNS)
        outputs = np.empty((len(seeds), *self._scanner.answer[1].outputs.shape), np.float32)
        by_fit = group_by(range(len(design.rounds)), chosen.__getitem__)
        # The final choice comes last, so that the user's probe finds its decomposition at hand.
        for fit in sorted(by_fit, key=chosen[-1].__eq__):
            rounds, validation = by_fit[fit], self._scanner.validation(fit)
            strengths, lines = validation.candidates, validation.calibration
            trials = [design.rounds[at].outer for at in rounds]
            tasks = [learners.Task(design.rows(*t.train), design.rows(t.held_out)) for t in trials]
            fits = [self._scanner.shuffled(fit, strengths[at], SHUFFLED_RUNS) for at in rounds]
            by_round = self._scanner.probes(fit).of_controls(tasks, fits)
            for at, own in zip(rounds, by_round, strict=True):
                outputs[:, design.round_of == at] = Line(*lines[at])(own) if len(lines) else own
            if self._scanner.detects and self.question.data.tests_folds:
                self._scanner.held_out_by_round(fit)  # while this fit's decomposition is at hand
        for seed, own in zip(seeds, outputs, strict=True):
            labels = CONTROLS[SHUFFLE].labels(design.examples, self._objective, seed)
            shuffled = replace(design, examples=replace(design.examples, labels=labels))
            yield Scorer(self.question.data, shuffled).untuned(own)
