"""A setting's measures: each is one task's score, or one less another's."""

from dataclasses import replace
from functools import cached_property
from math import isnan, nan

import numpy as np

from probing.core.measures import MEASURES, NEGLIGIBLE, LossUnit, Measure
from probing.core.objectives.numbering import positive_class
from probing.core.permutation import FEW_GROUPS
from probing.core.records import Limit, Result, Scores
from probing.core.solvers import is_stepped
from probing.core.tasks import CONDITIONAL
from probing.findings.intervals import (
    SIGNIFICANT,
    UNKNOWN,
    Estimate,
    Tally,
    contrast,
    estimate,
    p_above_zero,
)
from probing.findings.scores import (
    Evidence,
    HeldOut,
    code_bits,
    compression,
    result_tally,
    result_value,
    scores_of,
)
from probing.findings.settings import Setting


class Measured:
    """A setting's scores and intervals: in nats, and averaged over its seeds and pooled draws."""

    def __init__(self, setting: Setting) -> None:
        self.setting, self.fit = setting, setting.fit
        self.dev, self.test = self._means("dev"), self._means("test")
        self._tallies: dict[str, Tally] = {}
        self._estimates: dict[str, Estimate] = {}
        self.codelength = self.bits_saved = nan
        if not setting.pooled and (seeds := setting.finished("codelength")):
            runs = [setting.runs["codelength"][seed] for seed in seeds]
            self.codelength, plain = np.mean([code_bits(run) for run in runs], axis=0).tolist()
            self.bits_saved = plain - self.codelength
            # It comes from the training labels, so it has no split.
            if not isnan(ratio := compression(runs[0], self.codelength)):
                self.dev["compression"] = self.test["compression"] = ratio

    def dev_loss(self, task: str = "probing") -> float:
        return self.setting.dev_loss(task)

    def tally(self, name: str) -> Tally:
        """Return a measure's test value under each seed, with and without each block."""
        if name not in self._tallies:
            self._tallies[name] = self._tally(MEASURES[name])
        return self._tallies[name]

    def estimate(self, name: str) -> Estimate:
        if name not in self._estimates:
            scores = scores_of(self._runs(self.setting, MEASURES[name], 0)[0], "test")
            information = self.test.get("information", 0.0)
            found = self.evidence.interval(MEASURES[name], self.tally(name), scores, information)
            self._estimates[name] = found
        return self._estimates[name]

    def shown(self, name: str, units: LossUnit) -> Estimate:
        """Return a measure's estimate in the reader's units, or NaN if this setting lacks it."""
        return self.estimate(name) * MEASURES[name].scale(units) if name in self.test else UNKNOWN

    @property
    def measures(self) -> list[str]:
        """The names of the measures that this setting has an interval for."""
        return [name for name in self.test if name in MEASURES]

    def test_scores(self, task: str) -> list[Scores]:
        """Return a task's test scores for each draw and seed; none if it was not run."""
        draws = [draw.runs[task] for draw in self.setting.averaged if task in draw.runs]
        return [scores_of(runs[seed], "test") for runs in draws for seed in self.setting.seeds]

    def minus(self, other: "Measured", name: str) -> Estimate:
        """Return the paired difference on test from another setting with the same labels."""
        # The prior is the same on both sides, and drops out of `information`.
        return other.contrast(self, "loss") if name == "information" else self.contrast(other, name)

    def contrast(self, other: "Measured", name: str) -> Estimate:
        """Return the paired difference on test from any scores on the same rows."""
        found = contrast([self.tally(name)], [other.tally(name)])
        scores = scores_of(self._runs(self.setting, MEASURES[name], 0)[0], "test")
        return found if other is self else self.evidence.difference(MEASURES[name], found, scores)

    @cached_property
    def p_value(self) -> float | None:
        """The largest of its seeds' p-values; None in formats before 3.

        With few groups, the shuffles ask only about those very groups. So a cross-validated probe
        must also hold information on the groups that it did not see.
        """
        found = [scores.p_value for scores in self.test_scores("probing")]
        if None in found or not found:
            return None
        if self.fit.data.tests_folds and self.evidence.groups < FEW_GROUPS:
            found.append(p_above_zero(estimate(self.tally("information")), self.evidence.groups))
        return self.over_suite(max(filter(None, found)))

    def over_suite(self, p_value: float) -> float:
        """Return a p-value that allows for all paradigms of the suite, as Bonferroni corrects."""
        return min(1.0, p_value * self.fit.data.suite)

    @property
    def test_rows(self) -> int:
        return sum(self.test_scores("probing")[0].words)

    @property
    def shows_information(self) -> bool:
        return self.evidence.shows_information(self.estimate("information"), self.test)

    @property
    def decodable(self) -> bool:
        return self.decodable_among(1)

    def decodable_among(self, tried: int) -> bool:
        """Return whether the labels beat their shuffles, allowing for how many were `tried`.

        A p-value cannot fall below 1 / (shuffles + 1), so clear information stands in for the
        correction. It alone decides for results that hold no p-value.
        """
        if (p := self.p_value) is None:
            return self.shows_information
        return p * tried <= SIGNIFICANT or (p <= SIGNIFICANT and self.shows_information)

    @property
    def limit(self) -> Limit | None:
        """The most information that a linear probe could find, if this one found little."""
        limit = self.test_scores("probing")[0].limit
        if limit is None or limit.nats is None:
            return limit
        found = self.estimate("information")  # which a probe that is not linear may put higher
        seen = found.high if is_stepped(self.fit) else found.value
        return replace(limit, nats=max(limit.nats, seen))

    @property
    def positive(self) -> str | None:
        return positive_class(self.fit.data, self.setting.summary.classes)

    @property
    def chance(self) -> float:
        """The pair accuracy of a guess: the mean of one over each item's number of texts."""
        return self.setting.summary.test.chance or nan

    def estimates(self, units: LossUnit = "nats") -> dict[str, Estimate]:
        return {name: self.shown(name, units) for name in self.measures}

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence.of(self.setting.any_result)

    @cached_property
    def trajectory(self) -> str:
        """The key of its training run, which settings that differ only in step budget share."""
        return self.fit.with_budget(None).key

    def excess(self, criterion: str) -> float:
        """Return the part of a criterion that is due to its control doing worse than the prior."""
        if MEASURES[criterion].score == "loss":
            return self.test[criterion] - self.test["information"]
        majority = self.setting.summary.test.majority_accuracy or 0.0
        return self.test[criterion] - (self.test["acc"] - majority)

    def inflated(self, name: str) -> bool:
        return bool(MEASURES[name].control) and name in self.test and self.excess(name) > NEGLIGIBLE

    def _seeds(self, measure: Measure) -> tuple[int, ...]:
        if measure.task in CONDITIONAL:
            return self.setting.finished(*CONDITIONAL)
        return self.setting.seeds if self.setting.unit or not measure.control else ()

    def _runs(self, draw: Setting, measure: Measure, side: int) -> list[Result]:
        return [draw.runs[measure.tasks[side]][seed] for seed in self._seeds(measure)]

    def _means(self, split: HeldOut) -> dict[str, float]:
        means = {}
        for name, measure in MEASURES.items():
            if (measure.compute and split == "dev") or (measure.detects and not self.positive):
                continue
            draws = self.setting.averaged if measure.control else [self.setting]
            sides = [
                [
                    result_value(run, split, measure.score)
                    for d in draws
                    for run in self._runs(d, measure, side)
                ]
                for side in range(len(measure.tasks))
            ]
            if sides[0] and not any(None in values for values in sides):
                first, *less = (sum(filter(None, values)) / len(values) for values in sides)
                means[name] = first - sum(less)
        return means

    def _tally(self, measure: Measure) -> Tally:
        setting = self.setting
        if not (measure.control and setting.draws):
            return self._of_draw(setting, measure, self._seeds(measure))
        shared = replace(setting, task_seed=None).seeds
        each = [self._of_draw(draw, measure, shared) for draw in setting.draws]
        values, left_out = np.array([t.by_seed for t in each]), np.array([t.left_out for t in each])
        task_seeds = tuple(draw.task_seed or 0 for draw in setting.draws)
        draws = Tally(task_seeds, values.mean(axis=1), left_out.mean(axis=1))
        if setting.pooled:
            return Tally(shared, values.mean(axis=0), left_out.mean(axis=0), draws, len(each))
        return replace(self._of_draw(setting, measure, setting.seeds), draws=draws)

    @staticmethod
    def _of_draw(draw: Setting, measure: Measure, seeds: tuple[int, ...]) -> Tally:
        first, *less = (
            result_tally([draw.runs[task][seed] for seed in seeds], seeds, measure.score)
            for task in measure.tasks
        )
        if not less:
            return first
        with np.errstate(invalid="ignore"):  # a test loss may be infinite
            return Tally(seeds, first.by_seed - less[0].by_seed, first.left_out - less[0].left_out)
