"""What erasing the labels inside a model does to its behaviour, beside random erasures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan

import numpy as np
from scipy.special import fdtrc

from probing.core.measures import LossUnit, per_nat
from probing.core.spec import OWN_BEHAVIOUR, Ablated, Data, Fit, Representation, Result, Scores
from probing.core.tasks import LEAST_DRAWS
from probing.findings import scores
from probing.findings.intervals import (
    SIGNIFICANT,
    UNKNOWN,
    Estimate,
    Tally,
    contrast,
    estimate,
    reversible,
)
from probing.findings.names import Names
from probing.findings.standings import Standing
from probing.findings.text import layer_runs
from probing.grouping import group_by

LEAKY = 0.25  # the share of a probe's information that an erasure may leave without a warning


@dataclass(frozen=True, eq=False)
class Effect:
    """The effect of erasing the labels at one layer, as rises in the model's loss or behaviour."""

    result: Result
    controls: Sequence[Result]

    @property
    def fit(self) -> Fit:
        return self.result.fit

    @property
    def ablated(self) -> Ablated:
        assert self.result.ablated
        return self.result.ablated

    @property
    def intact(self) -> float:
        return sum(self.ablated.intact_sums) / sum(self.ablated.counts)

    @cached_property
    def rise(self) -> Estimate:
        return self._cautious(estimate(_rises([self.result])))

    @cached_property
    def at_random(self) -> Estimate:
        """The mean over the draws."""
        return estimate(_rises(self.controls)) if self.controls else UNKNOWN

    @cached_property
    def excess(self) -> Estimate:
        """Directions that the model ignores are one more random draw, and vary as much."""
        if len(self.controls) < LEAST_DRAWS:
            return UNKNOWN
        draws = _rises(self.controls)
        return self._cautious(contrast([replace(_rises([self.result]), draws=draws)], [draws]))

    @cached_property
    def p_value(self) -> float:
        """The p-value of the rise in loss, against the rises under random erasures.

        Each erased direction adds about a square. At its most skewed that is a chi-square with one
        degree of freedom, so the ratio of the rise to the random ones' mean is held against F.
        """
        if len(self.controls) < LEAST_DRAWS or not (rank := self.ablated.rank):
            return nan
        usual = float(np.abs(_rises(self.controls).by_seed).mean())
        ratio = max(self.rise.value, 0) / max(usual, 1e-300)
        return float(fdtrc(rank, rank * len(self.controls), ratio))

    @property
    def harms(self) -> bool:
        return self.rise.low > 0 and self.excess.low > 0 and self.p_value <= SIGNIFICANT

    @cached_property
    def before(self) -> Estimate:
        """The information of a linear probe that is trained on dev."""
        return _information(self.ablated.before)

    @cached_property
    def after(self) -> Estimate:
        return _information(self.ablated.after)

    @property
    def share_left(self) -> float:
        """The share of a probe's information that erasure leaves; NaN if it found none before."""
        return max(self.after.value, 0) / self.before.value if self.before.low > 0 else nan

    @property
    def leaks(self) -> bool:
        return self.after.low > 0 and self.share_left > LEAKY

    @property
    def holds(self) -> bool:
        """Whether the erasure is shown to leave little, and not only for want of evidence."""
        return not self.after.low > 0 and self.after.high < LEAKY * self.before.value

    def _cautious(self, found: Estimate) -> Estimate:
        return reversible(found, found.value, self.result.summary.test.sentences)


@dataclass(frozen=True, eq=False)
class Profile:
    """The effects of erasure at each layer of one model on one data set."""

    data: Data
    model: Representation
    effects: Sequence[Effect]  # from the first layer to the last
    standing: Standing | None  # its probes, if any were trained

    @property
    def behaviour(self) -> str:
        return self.effects[0].ablated.behaviour

    def scale(self, units: LossUnit) -> float:
        return 1.0 if self.behaviour == OWN_BEHAVIOUR else per_nat(units)

    def unit(self, units: LossUnit) -> str:
        return "" if self.behaviour == OWN_BEHAVIOUR else units

    def information(self, effect: Effect) -> Estimate:
        probe = self.standing and self.standing.at(effect.fit.representation)
        return probe.estimate("information") if probe else UNKNOWN

    def decodable(self, effect: Effect) -> bool:
        """Return whether the probes at a layer, or else the erasure's check, find the labels."""
        known = self.standing.decodable_at(effect.fit.representation) if self.standing else None
        return effect.before.low > 0 if known is None else known

    def used(self, effect: Effect) -> bool:
        """Return whether the labels are decodable at a layer, and erasing them there does harm."""
        return effect.harms and self.decodable(effect)


def profiles_of(
    results: Iterable[Result], standings: Sequence[Standing], names: Names
) -> list[Profile]:
    effects = [
        Effect(result, [each for each in own if each is not result])
        for own in group_by(results, lambda r: (r.fit.data, r.fit.representation)).values()
        for result in own
        if result.fit.task_seed is None
    ]
    probed = {(row.data, row.model): row for row in standings}
    by_model = group_by(effects, lambda e: (e.fit.data, names.model_of[e.fit.representation]))
    return [Profile(*key, own, probed.get(key)) for key, own in by_model.items()]


def _rises(results: Sequence[Result]) -> Tally:
    found = [result.ablated for result in results if result.ablated]
    sums = np.array([np.subtract(each.erased_sums, each.intact_sums) for each in found])
    seeds = tuple(result.fit.task_seed or 0 for result in results)
    return Tally.of_sums(seeds, sums, np.array(found[0].counts, np.float64))


def _information(found: Scores | None) -> Estimate:
    return estimate(scores.tally([found], (0,), "information")) if found else UNKNOWN


def subject(profile: Profile, names: Names) -> str:
    return names.model[profile.model] + names.on(profile.data)


def layers_of(effects: Sequence[Effect]) -> str:
    return layer_runs([effect.fit.representation.layer for effect in effects])
