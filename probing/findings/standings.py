"""How each model does on each data set: its best layer, and which others are as good."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from probing.core.measures import MEASURES
from probing.core.spec import Data, Representation
from probing.findings.choice import is_decodable
from probing.findings.comparisons import equally_tuned
from probing.findings.groups import Group, best, by_model
from probing.findings.intervals import Estimate
from probing.findings.measured import Measured
from probing.findings.models import place
from probing.findings.names import Names
from probing.grouping import group_by


@dataclass(frozen=True, eq=False)
class Standing:
    """One model on one data set: a row of the report's first table."""

    data: Data
    model: Representation
    groups: Sequence[Group]  # of all its layers and controls; each has probing scores

    @property
    def untrained(self) -> bool:
        return self.model.untrained_seed is not None

    @property
    def is_baseline(self) -> bool:
        return self.untrained or bool(self.model.erased and self.model.erased.at_random)

    @cached_property
    def by_layer(self) -> dict[Representation, Group]:
        """Each layer's settings, whatever their controls, from the first layer to the last."""
        found = group_by(self.groups, lambda group: group.first.fit.representation)
        ordered = sorted(found, key=lambda vectors: place(self.data, vectors).layer or 0)
        return {v: Group(tuple(m for g in found[v] for m in g.having("loss"))) for v in ordered}

    @cached_property
    def curve(self) -> list[Measured]:
        """A probe for each layer, such that none gains from having been given a larger grid."""
        return equally_tuned(list(self.by_layer.values()))

    @cached_property
    def peak(self) -> Measured:
        return best(self.curve, "loss")

    @property
    def best_layer(self) -> Group:
        return self.by_layer[self.peak.fit.representation]

    @cached_property
    def best(self) -> Measured:
        """The probe to use: the lowest dev loss of all that were tried on the best layer."""
        return best(self.best_layer.members, "loss")

    @property
    def settings(self) -> int:
        """How many were tried on the best layer."""
        return len({m.fit for m in self.best_layer.members})

    @cached_property
    def behind(self) -> dict[Measured, Estimate]:
        """Each other layer's information less the best one's, paired."""
        return {m: m.minus(self.peak, "information") for m in self.curve if m is not self.peak}

    @property
    def ties(self) -> list[Measured]:
        """The layers that are not clearly worse on test."""
        return [member for member, gap in self.behind.items() if not gap.high < 0]

    @cached_property
    def controlled(self) -> list[Measured]:
        """The best probe under each kind of control that it was given."""
        found = (group.with_recipe(self.best.fit) for group in self.groups)
        return [member for member in found if member and member.setting.unit]

    @property
    def decodable(self) -> bool:
        return is_decodable(self.best)

    def at(self, vectors: Representation) -> Measured | None:
        return next((m for m in self.curve if m.fit.representation == vectors), None)

    def decodable_at(self, vectors: Representation) -> bool | None:
        return is_decodable(member) if (member := self.at(vectors)) else None

    @property
    def score(self) -> str:
        return main_score(self.best.test)

    @property
    def baselines(self) -> dict[str, float]:
        """The `score` of guesses that need no vectors."""
        test = self.best.setting.summary.test
        found = {"majority class": test.majority_accuracy, "form lookup": test.lookup_accuracy}
        found |= {name: value for name, score, value in test.rivals if score == self.score}
        return {name: value for name, value in found.items() if value is not None}

    @cached_property
    def layer_weights(self) -> dict[int, float]:
        """Of a mix, by layer: the mean over the best probe's seeds."""
        setting = self.best.setting
        by_seed = [setting.runs["probing"][seed].layer_weights for seed in setting.seeds]
        layers = zip(self.best.fit.representation.mix, zip(*by_seed, strict=True), strict=True)
        return {each.layer or 0: fmean(own) for each, own in layers}

    def matched(self, other: "Standing") -> list[Measured]:
        """The probes that stand for the two, each on its best layer."""
        return equally_tuned([self.best_layer, other.best_layer])

    def minus(self, other: "Standing") -> Estimate:
        """In information, paired."""
        ours, theirs = self.matched(other)
        return ours.minus(theirs, "information")


def standings_of(groups: Iterable[Group], names: Names) -> list[Standing]:
    """By data set. Within one, the lowest dev loss comes first, and baselines last."""
    scored = (group for group in groups if group.having("loss"))
    found, ranked = [Standing(*source, own) for source, own in by_model(scored, names).items()], []
    for rivals in by_data(found).values():
        for alike in group_by(sorted(rivals, key=_is_baseline), _is_baseline).values():
            probes = zip(alike, equally_tuned([row.best_layer for row in alike]), strict=True)
            ranked += sorted(alike, key={row: m.dev_loss() for row, m in probes}.__getitem__)
    return ranked


def _is_baseline(row: Standing) -> bool:
    return row.is_baseline


def by_data(standings: Iterable[Standing]) -> dict[Data, list[Standing]]:
    return group_by(standings, lambda standing: standing.data)


def trained(standings: Sequence[Standing]) -> Sequence[Standing]:
    """Without the untrained models and the random erasures, unless that leaves none."""
    return [row for row in standings if not row.is_baseline] or standings


def has_layers(standings: Iterable[Standing]) -> bool:
    return any(len(row.curve) > 1 for row in standings)


def layer_of(member: Measured) -> int | None:
    return place(member.fit.data, member.fit.representation).layer


def main_score(scores: Mapping[str, object]) -> str:
    """The measure that readers know best."""
    own = (name for name, measure in MEASURES.items() if measure.compute)
    return next((name for name in ("acc", "r2", *own) if name in scores), "loss")
