"""A setting's measures: each is one task's score, or one less another's."""

from dataclasses import replace
from functools import cached_property
from math import isnan, nan

import numpy as np

from probing.core.measures import MEASURES, NEGLIGIBLE, LossUnit, Measure
from probing.core.spec import Result, Scores
from probing.core.tasks import CONDITIONAL
from probing.findings.intervals import UNKNOWN, Estimate, Tally, contrast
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
    """In nats, and averaged over the seeds and over the draws that the setting pools."""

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
        """On test."""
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
        """In the reader's units; unknown if this setting lacks the measure."""
        return self.estimate(name) * MEASURES[name].scale(units) if name in self.test else UNKNOWN

    @property
    def measures(self) -> list[str]:
        """Those that it has an interval for."""
        return [name for name in self.test if name in MEASURES]

    def test_scores(self, task: str) -> list[Scores]:
        """On test, for each draw and seed; none if the task was not run."""
        draws = [draw.runs[task] for draw in self.setting.averaged if task in draw.runs]
        return [scores_of(runs[seed], "test") for runs in draws for seed in self.setting.seeds]

    def minus(self, other: "Measured", name: str) -> Estimate:
        """On test, paired. The prior is the same on both sides, and drops out of `information`."""
        if name == "information":
            return other.minus(self, "loss")
        found = contrast([self.tally(name)], [other.tally(name)])
        scores = scores_of(self._runs(self.setting, MEASURES[name], 0)[0], "test")
        return found if other is self else self.evidence.difference(MEASURES[name], found, scores)

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence.of(self.setting.any_result)

    @cached_property
    def trajectory(self) -> str:
        """Equal for settings that differ in step budget alone, and so share a training run."""
        return self.fit.with_budget(None).key

    def excess(self, criterion: str) -> float:
        """How much of a criterion's value is its control doing worse than the prior."""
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
            if measure.compute and split == "dev":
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
