"""Scoring a validation's predictions, in the form that every other result has."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import inf, sqrt
from typing import Any

import numpy as np

from probing.core import permutation
from probing.core.examples import Examples, Floats, Ints, Labels, dealt_blocks
from probing.core.measures import NEGLIGIBLE
from probing.core.measures.thresholds import threshold_gain
from probing.core.objectives import OBJECTIVES, Outputs, Predictions, constant
from probing.core.objectives.numbering import MAX_SCANNED, check_cells, left_out_of_f1
from probing.core.records import Limit, OtherRows, Scores, Summary
from probing.core.spec import SPLITS, Data, Fit
from probing.engine import learners
from probing.engine.design import Design
from probing.engine.question import TransferSet
from probing.engine.validation import Validation, validate
from probing.training.scoring import (
    block_scores,
    evidence_of,
    knowing_training,
    needs_limit,
    summary_of,
    with_dominant,
    with_statistics,
)


class Scorer:
    """Scores predictions for one design's examples, against the prior of the same rounds."""

    def __init__(self, data: Data, design: Design) -> None:
        self._data, self._design, self._objective = data, design, OBJECTIVES[data.objective]
        self._examples = examples = design.examples
        check_cells(len(examples.labels), len(examples.classes), MAX_SCANNED)
        self._ignored = left_out_of_f1(data, examples.classes)
        self._labels, self._groups = (
            examples.labels[design.tested],
            examples.sentences[design.tested],
        )
        self._blocks = examples.blocks(design.tested)

    @cached_property
    def prior(self) -> Validation:
        return validate(
            learners.prior(self._examples, self._objective), self._design, self._objective
        )

    @cached_property
    def _prior_outputs(self) -> Outputs:
        """The outputs of `prior`, made without its inner trials."""
        design, classes = self._design, len(self._examples.classes)
        trained = (self._examples.labels[design.rows(*each.outer.train)] for each in design.rounds)
        return np.stack([self._objective.prior(each, classes) for each in trained])[design.round_of]

    @cached_property
    def summary(self) -> Summary:
        data, design, examples = self._data, self._design, self._examples
        if not data.folds:
            return summary_of(data, examples)
        train = examples.splits["train"]
        test = train if data.tests_folds else examples.splits["test"]
        splits = dict(zip(SPLITS, (train, train, test), strict=True))
        # A lookup of forms would be scored on the very rows that it was made from.
        summary = summary_of(data, replace(examples, splits=splits, forms=None))
        new: set[int] = set()
        for each in design.rounds if self._objective.exclusive else ():
            tested, trained = design.rows(each.outer.held_out), design.rows(*each.outer.train)
            new.update(np.setdiff1d(examples.labels[tested], examples.labels[trained]))
        return replace(summary, untrained_labels=tuple(examples.classes[at] for at in sorted(new)))

    def dev(self, found: Validation) -> Scores:
        rows = self._design.choosing
        items = None if self._examples.items is None else self._examples.items[rows]
        scored = Predictions(found.dev_outputs, self._examples.labels[rows], items=items)
        losses = found.dev_losses, self.prior.dev_losses
        return block_scores(self._objective, scored, *losses, self._examples.blocks(rows))

    def test(self, found: Validation, *, trained: bool = True) -> Scores:
        """Return the test scores. Outputs that were not `trained` owe nothing to a fold's prior."""
        scored, priors = self._scored(found.outputs), self.prior.losses
        scored = scored if trained else replace(scored, levelled=None)
        scores = self._scores(scored, found.losses, priors, self._blocks)
        return self._with_training_noise(scores, found)

    def tested(self, found: Validation, fit: Fit, sites: Sequence[Validation]) -> Scores:
        """Return the test scores of a choice among these sites, with all that a verdict needs."""
        scored, tested = self._scored(found.outputs), self._design.tested
        gains, by_site = self.prior.losses - found.losses, [each.evidence for each in sites]
        scores = with_dominant(self.test(found), gains, self._examples, tested)
        if not all(map(len, by_site)):
            if not np.isfinite(found.outputs).all():
                return scores
            by_site = [evidence_of(fit, self._examples, tested, scored)]
            if fit.data.tests_folds:
                # Two rows of different folds each help to predict the other. So the agreement of
                # the true labels has up to twice the variance of a shuffle's.
                by_site[0][0] /= sqrt(2)
        scores = replace(scores, p_value=permutation.p_value(by_site))
        if not needs_limit(scores, fit):
            return scores
        nats, rows = np.max([each.limit for each in sites], axis=0).tolist()
        return replace(scores, limit=Limit(nats if nats < inf else None, int(rows)))

    def _with_training_noise(self, scores: Scores, found: Validation) -> Scores:
        """Add what the blocks of a cross-validated score cannot show of the probe that is kept.

        Each row is scored once but also trains the other folds' probes (Bates et al. 2023). A
        jackknife over the training folds measures that variance. It counts twice: in the folds'
        probes, and in the kept one. That one also learns from one more fold, and since learning
        curves flatten, it gains at most what the fold before added.
        """
        if not len(found.replicates) or not np.isfinite([*found.replicates, found.shorter]).all():
            return scores
        gains = self.prior.losses - found.losses
        if not (seen := np.square(np.bincount(self._blocks, gains - gains.mean())).sum()) > 0:
            return scores
        sums = np.array([np.bincount(self._blocks, each) for each in found.replicates])
        unseen = (len(sums) - 1) * sums.var(0).sum()
        inflation = sqrt(1 + 2 * min(unseen / seen, 1))  # a pair of rows adds no more than that
        last_fold = max(float((found.shorter - found.losses).sum()), 0)
        # The losses of a constant guess hardly vary, and rounding must not count as many errors.
        headroom = last_fold / max(sqrt(seen), NEGLIGIBLE * sqrt(len(gains))) / inflation
        return replace(scores, inflation=round(inflation, 3), headroom=round(headroom, 3))

    def untuned(self, outputs: Outputs) -> Scores:
        """Score outputs that had no inner trials, so that each round sets its own confidence."""
        losses = np.empty((2, len(outputs)))
        for at in range(len(self._design.rounds)):
            rows = self._design.round_of == at
            for side, own in enumerate((outputs, self._prior_outputs)):
                scored = Predictions(own[rows], self._labels[rows])
                losses[side, rows] = self._objective.losses(scored, scored)
        return self._scores(self._scored(outputs), losses[0], losses[1], self._blocks)

    def part(self, name: str, found: Validation, rows: Any) -> OtherRows:
        """Score some of the tested examples alone."""
        scored, groups = self._scored(found.outputs, rows), self._groups[rows]
        losses = found.losses[rows], self.prior.losses[rows]
        scores = self._scores(scored, *losses, dealt_blocks(groups))
        summary = self._summary(self._examples.classes, scored, groups)
        return OtherRows(name, scores, summary, {})

    def elsewhere(
        self, other: TransferSet, outputs: Outputs, found: Validation, repeated: float
    ) -> OtherRows:
        """Score the final probe's `outputs` on other rows, against the prior of its training."""
        objective, labels, design = self._objective, self._examples.labels, self._design
        scored, losses, priors = self.predicted(other, outputs, found)
        scored = knowing_training(objective, scored, labels[design.training])
        scores = self._scores(scored, losses, priors, dealt_blocks(other.groups))
        summary = self._summary(other.classes, scored, other.groups)
        summary = replace(summary, untrained_labels=other.classes[len(self._examples.classes) :])
        at_home = Predictions(found.dev_outputs, labels[design.choosing])
        scores = replace(scores, threshold_gain=threshold_gain(objective, scored, at_home))
        return OtherRows(other.name, scores, summary, {**other.facts, "repeated": repeated})

    def predicted(
        self, other: TransferSet, outputs: Outputs, found: Validation
    ) -> tuple[Predictions, Floats, Floats]:
        """Return the final probe's predictions of other rows, their losses, and the prior's."""
        objective, width, design = self._objective, len(other.classes), self._design
        train, dev = (self._widened(width, rows) for rows in (design.training, design.choosing))
        prior = objective.prior(train, width)
        if width > outputs.shape[1]:
            outputs = objective.widened(outputs, prior)
        scored = Predictions(outputs, other.labels, self._ignored, items=other.items)
        at_prior = constant(prior, other.labels), Predictions(self.prior.dev_outputs, dev)
        losses = objective.losses(scored, Predictions(found.dev_outputs, dev))
        return scored, losses, objective.losses(*at_prior)

    def agreement(self, other: TransferSet, outputs: Outputs) -> float:
        """Return a multiple of the correlation of a probe's outputs with other rows' labels."""
        labels = self._objective.as_columns(other.labels, len(other.classes))[:, : outputs.shape[1]]
        if self._objective.exclusive:  # only the differences between logits mean anything
            outputs = outputs - outputs.mean(1, keepdims=True)
        centred = outputs - outputs.mean(0)
        return float((labels * centred).sum() / max(float(np.linalg.norm(centred)), 1e-30))

    def _scored(self, outputs: Outputs, rows: Any = slice(None)) -> Predictions:
        """Return `Predictions` with the raw outputs, and a copy shifted to one common prior.

        A fold whose labels are high was trained on lower ones, so its outputs lie low. Pooled as
        they are, the folds would rank noise clearly below chance. So all are given one prior.
        """
        outputs, priors, level = outputs[rows], self._prior_outputs[rows], None
        if (priors != priors[0]).any():
            level = outputs - priors.astype(np.float64) + priors.mean(0)
        items = self._examples.items
        items = None if items is None else items[self._design.tested][rows]
        return Predictions(outputs, self._labels[rows], self._ignored, levelled=level, items=items)

    def _scores(self, scored: Predictions, losses: Floats, priors: Floats, blocks: Ints) -> Scores:
        scores = block_scores(self._objective, scored, losses, priors, blocks)
        return with_statistics(scores, self._objective, scored, blocks)

    def _widened(self, width: int, rows: Ints) -> Labels:
        """Return our own labels, with a column for each label that only other data have."""
        labels = self._examples.labels[rows]
        if self._objective.exclusive:
            return labels
        return np.pad(labels, ((0, 0), (0, width - labels.shape[1])))

    def _summary(self, classes: tuple[str, ...], scored: Predictions, groups: Ints) -> Summary:
        """Summarise other rows as the test split that follows our training rows."""
        order, train = groups.argsort(kind="stable"), self._design.training
        labels, sentences = scored.labels, self._examples.sentences[train]
        own, other = slice(0, len(train)), slice(len(train), None)
        items = self._examples.items
        if items is not None and scored.items is not None:
            items = np.append(items[train], scored.items[order])
        joined = Examples(
            classes=classes,
            labels=np.concatenate([self._widened(len(classes), train), labels[order]]),
            rows=np.zeros((len(train) + len(labels), 1), np.int64),
            sentences=np.concatenate([sentences, sentences[-1] + 1 + groups[order]]),
            splits=dict(zip(SPLITS, (own, other, other), strict=True)),
            forms=None,
            unlabelled=dict.fromkeys(SPLITS, 0),
            running_text=False,
            items=items,
        )
        return summary_of(self._data, joined)
