"""What erasing the labels inside a model does to its behaviour, beside control erasures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from statistics import fmean

import numpy as np

from probing.core.interventions import FEWEST_CONTROLS
from probing.core.measures import LossUnit, per_nat
from probing.core.records import OWN_BEHAVIOUR, Ablated, Result, Scores
from probing.core.spec import MATCHED, Data, Fit, Representation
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
from probing.findings.ranks import corrected_p_values
from probing.findings.standings import Standing
from probing.findings.text import layer_runs
from probing.grouping import group_by

LEAKY = 0.25  # the share of a probe's information that an erasure may leave without a warning
# What the controls erased. Only results of format 2 have shuffled labels, which are too weak.
BY_FORM, BY_READOUT, SHUFFLED = "word forms", "readouts", "shuffled labels"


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
        """The mean rise under the controls."""
        return estimate(_rises(self.controls)) if self.controls else UNKNOWN

    @cached_property
    def excess(self) -> Estimate:
        """The rise beyond that. A meaningless label is one more control, and varies as much."""
        if len(self.controls) < LEAST_DRAWS:
            return UNKNOWN
        draws = _rises(self.controls)
        return self._cautious(contrast([replace(_rises([self.result]), draws=draws)], [draws]))

    @cached_property
    def control_rises(self) -> list[float]:
        return _rises(self.controls).by_seed.tolist() if self.controls else []

    @property
    def kind_of_controls(self) -> str:
        if not self.controls:
            return ""
        if self.controls[0].fit.unit != MATCHED:
            return SHUFFLED
        return BY_FORM if self.of_controls("of_forms") else BY_READOUT

    def of_controls(self, field: str) -> float:
        """Return the controls' mean of a field of `Ablated`. Shuffled labels matched nothing."""
        unmatched = field in ("stretch", "frequency_gap") and self.kind_of_controls == SHUFFLED
        if unmatched or not self.controls:
            return nan
        return fmean(getattr(each.ablated, field) for each in self.controls)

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
    def beyond(self) -> tuple[str, ...]:
        """The confounds whose part of the labels was spared."""
        recipe = self.effects[0].fit.intervention
        return recipe.beyond if recipe else ()

    @cached_property
    def ranked(self) -> list[Effect]:
        """The effects that have enough controls of their own strength to be ranked among them."""
        matched = (effect for effect in self.effects if effect.kind_of_controls != SHUFFLED)
        return [effect for effect in matched if len(effect.controls) >= FEWEST_CONTROLS]

    @cached_property
    def p_values(self) -> dict[Effect, float]:
        """The p-value of each layer's rise, allowing for all layers; NaN if it is not `ranked`."""
        found = dict.fromkeys(self.effects, nan)
        if not self.ranked:
            return found
        draws = min(len(effect.controls) for effect in self.ranked)
        rises = np.array([[e.rise.value, *e.control_rises[:draws]] for e in self.ranked])
        return found | dict(zip(self.ranked, corrected_p_values(rises).tolist(), strict=True))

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

    def judged(self, effect: Effect) -> bool:
        return effect in self.ranked and self.decodable(effect)

    def used(self, effect: Effect) -> bool:
        """Return whether erasing decodable labels does harm, and more than its controls do."""
        return self.judged(effect) and effect.rise.low > 0 and self.p_values[effect] <= SIGNIFICANT

    def verdict(self, effect: Effect) -> str:
        return "used" if self.used(effect) else "not shown" if self.judged(effect) else "no verdict"


def profiles_of(
    results: Iterable[Result], standings: Sequence[Standing], names: Names
) -> list[Profile]:
    alike = group_by(results, lambda r: (r.fit.data, r.fit.representation, r.fit.intervention))
    effects = [
        Effect(result, _controls(own))
        for own in alike.values()
        for result in own
        if result.fit.task_seed is None
    ]
    probed = {(row.data, row.model): row for row in standings}
    by_model = group_by(
        effects, lambda e: (e.fit.data, names.model_of[e.fit.representation], e.fit.intervention)
    )
    return [
        Profile(data, model, own, probed.get((data, model)))
        for (data, model, _), own in by_model.items()
    ]


def _controls(results: Sequence[Result]) -> list[Result]:
    """Return one layer's controls in the order of their seeds: the matched ones, if it has any."""
    drawn = [result for result in results if result.fit.task_seed is not None]
    matched = [result for result in drawn if result.fit.unit == MATCHED]
    return sorted(matched or drawn, key=lambda result: result.fit.task_seed or 0)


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
