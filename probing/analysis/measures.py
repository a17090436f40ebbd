"""What is measured on a setting: each measure is one task's score, or one less another's."""

from dataclasses import dataclass
from math import inf, log, log2, nan
from typing import Literal

import numpy as np

from probing.analysis.intervals import Estimate, Floats, Tally, estimate
from probing.analysis.settings import CONDITIONAL, Setting
from probing.spec import Result, Scores, Summary, Task

Units = Literal["nats", "bits"]
HeldOut = Literal["dev", "test"]


@dataclass(frozen=True)
class Measure:
    title: str
    score: Literal["hits", "loss_sums"]
    task: Task
    less: Task | None = None


MEASURES = {
    "acc": Measure("accuracy", "hits", "probing"),
    "loss": Measure("loss", "loss_sums", "probing"),
    "t_acc": Measure("selectivity", "hits", "probing", less="control_task"),
    "t_ent": Measure("loss gap", "loss_sums", "control_task", less="probing"),
    "f_acc": Measure("accuracy gap", "hits", "probing", less="control_function"),
    "f_ent": Measure("information gain", "loss_sums", "control_function", less="probing"),
    "conditional_bits": Measure("conditional information", "loss_sums", "baseline", "conditional"),
}
CRITERIA = ("t_acc", "t_ent", "f_acc", "f_ent")
# What can rank probes. Compression comes from the training labels, so it has no split.
RANKINGS = (*CRITERIA, "acc", "loss", "compression", "conditional_bits")
# A difference this small (in accuracy or nats) is not worth acting on.
NEGLIGIBLE = 0.01


def per_nat(units: Units) -> float:
    return 1 / log(2) if units == "bits" else 1.0


def scale(name: str, units: Units) -> float:
    """What turns a measure's stored value into the one that is shown."""
    if name == "conditional_bits":
        return per_nat("bits")
    return per_nat(units) if name in MEASURES and MEASURES[name].score == "loss_sums" else 1.0


def unit_of(name: str, units: Units) -> str:
    if name == "conditional_bits":
        return "bits"
    return units if MEASURES[name].score == "loss_sums" else "accuracy"


def scores_of(result: Result, split: HeldOut) -> Scores:
    scores = result.dev if split == "dev" else result.test
    assert scores is not None
    return scores


def label_entropy(summary: Summary) -> float:
    """H(T) of the test labels, in nats."""
    total = sum(summary.test.label_counts)
    return sum(n / total * log(total / n) for n in summary.test.label_counts if n)


def code_bits(result: Result) -> tuple[float, float]:
    """The online code's length, and that of sending the same labels uniformly."""
    assert result.code is not None
    return sum(result.code.bits), sum(result.code.words) * log2(len(result.summary.classes))


class Measured:
    """A setting with its measures, in nats, averaged over its seeds."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.fit = setting.fit
        self.tallies = {split: _tallies(setting, split) for split in ("dev", "test")}
        self.dev = {name: tally.mean for name, tally in self.tallies["dev"].items()}
        self.test = {name: tally.mean for name, tally in self.tallies["test"].items()}
        self.codelength = nan
        if seeds := setting.finished("codelength"):
            codes = [code_bits(setting.runs["codelength"][seed]) for seed in seeds]
            self.codelength, uniform = (float(bits) for bits in np.mean(codes, axis=0))
            self.dev["compression"] = self.test["compression"] = uniform / self.codelength

    @property
    def conditional_dev_loss(self) -> float:
        """What chooses a conditional probe: the gap itself would reward a poor baseline fit."""
        runs, seeds = self.setting.runs["conditional"], self.setting.finished(*CONDITIONAL)
        return sum(scores_of(runs[seed], "dev").loss for seed in seeds) / len(seeds)

    def tally(self, name: str) -> Tally:
        return self.tallies["test"][name]

    def estimate(self, name: str) -> Estimate:
        """On test."""
        found = estimate(self.tally(name))
        if MEASURES[name].less:
            return found
        ceiling = 1.0 if name == "acc" else inf
        return Estimate(found.value, max(found.low, 0.0), min(found.high, ceiling))


def _tallies(setting: Setting, split: HeldOut) -> dict[str, Tally]:
    read: dict[tuple[Task, str], Floats] = {}

    def sums(task: Task, score: str, seeds: tuple[int, ...]) -> Floats:
        if (task, score) not in read:
            runs = setting.runs[task]
            rows = [getattr(scores_of(runs[seed], split), score) for seed in seeds]
            read[task, score] = np.array(rows, dtype=np.float64)
        return read[task, score]

    tallies = {}
    for name, measure in MEASURES.items():
        seeds = setting.finished(*CONDITIONAL) if measure.task == "baseline" else setting.seeds
        if seeds and (setting.unit or name not in CRITERIA):
            values = sums(measure.task, measure.score, seeds)
            if measure.less:
                values = values - sums(measure.less, measure.score, seeds)
            words = sums("conditional" if measure.task == "baseline" else "probing", "words", seeds)
            tallies[name] = Tally(seeds, values, words[0])
    return tallies
