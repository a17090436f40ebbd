"""How each model does on each data set: its best layer, and which others are as good."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, log
from statistics import fmean
from typing import Literal

from probing.core.measures import MEASURES, SMALL
from probing.core.records import Limit
from probing.core.solvers import is_stepped
from probing.core.spec import Data, Fit, Representation
from probing.findings.groups import Group, best, by_model, equally_tuned
from probing.findings.intervals import SIGNIFICANT, Estimate, jointly
from probing.findings.measured import Measured
from probing.findings.models import place
from probing.findings.names import Names
from probing.findings.scans import CALIBRATED_ANSWER, EMBEDDINGS, MODEL_ANSWER, OWN_ANSWERS, Scanned
from probing.findings.scores import entropy
from probing.findings.text import joined
from probing.grouping import group_by

Verdict = Literal["decodable", "absent", "inconclusive"]
ONE_TOKEN = "first", "last"  # poolings under which layer 0 may be the same in every text
_PRIORS = "prior", "shuffled labels", "majority class", "commonest labels", "chance"
# What a grid varies, with the names of its two ends. No better probe lies below a narrow one.
_AXES: dict[tuple[str, str], Callable[[Fit], float]] = {
    ("lowest learning rate", "highest learning rate"): lambda fit: fit.optimizer.lr,
    ("", "greatest width"): lambda fit: fit.probe.width,
    ("", "most hidden layers"): lambda fit: fit.probe.layers,
}
MOSTLY = 0.75  # a baseline with this share of the information explains most of it


@dataclass(frozen=True, eq=False)
class Standing:
    """How one model does on one data set, over all its layers: a row of the first table."""

    data: Data
    model: Representation
    groups: Sequence[Group]  # of all its layers and controls; each has probing scores
    scans: Sequence[Scanned] = ()  # of any models
    competitors: int = 1  # how many models were tried on its data, itself included

    @property
    def untrained(self) -> bool:
        return self.model.untrained_seed is not None

    @property
    def is_baseline(self) -> bool:
        return self.untrained or bool(self.model.erased and self.model.erased.at_random)

    @cached_property
    def by_layer(self) -> dict[Representation, Group]:
        """The settings of each layer, whatever their controls, from the first layer to the last."""
        found = group_by(self.groups, lambda group: group.first.fit.representation)
        ordered = sorted(found, key=lambda vectors: place(self.data, vectors).layer or 0)
        return {v: Group(tuple(m for g in found[v] for m in g.having("loss"))) for v in ordered}

    @cached_property
    def curve(self) -> list[Measured]:
        """A probe for each layer, such that none gains from having been given a larger grid."""
        return equally_tuned(list(self.by_layer.values()))

    @cached_property
    def scanned(self) -> Scanned | None:
        """The largest scan that tried all this model's layers and chose one of them, or None."""
        fits = {m.fit for layer in self.by_layer.values() for m in layer.members}
        keys = {m.setting.any_result.fit.key for m in self.curve}
        own = (s for s in self.scans if s.chosen in fits and keys <= {*s.result.fit.among})
        return max(own, key=lambda s: (len(s.result.fit.among), len(s.baselines)), default=None)

    @cached_property
    def peak(self) -> Measured:
        """The best layer's member of the `curve`."""
        chosen = self.scanned and self.at(self.scanned.chosen.representation)
        return chosen or best(self.curve, "loss")

    @property
    def best_layer(self) -> Group:
        return self.by_layer[self.peak.fit.representation]

    @cached_property
    def best(self) -> Measured:
        """The probe to use. Its scores are those of the whole choice, if a scan made it."""
        return self.scanned.measured if self.scanned else best(self.best_layer.members, "loss")

    @property
    def settings(self) -> int:
        """How many were tried on the best layer."""
        return len({m.fit for m in self.best_layer.members})

    @property
    def edges(self) -> list[str]:
        """The ways in which the best probe lies at an edge of its grid, each as a predicate."""
        best_fit, setting = self.best.fit, self.best.setting
        if not is_stepped(best_fit) or self.scanned:  # a path of strengths has its own warning
            return []
        tried = [member.fit for member in self.best_layer.members if is_stepped(member.fit)]
        ends = []
        for (least, most), of in _AXES.items():
            values = {of(fit) for fit in tried} - {0}  # a linear probe has no width
            if len(values) > 1 and (
                end := {min(values): least, max(values): most}.get(of(best_fit))
            ):
                ends.append(end)
        found = [f"has the {joined(ends)} tried"] if ends else []
        if any(setting.runs["probing"][seed].still_improving for seed in setting.seeds):
            found.append("was still improving when its steps ran out")
        return found

    @cached_property
    def behind(self) -> dict[Measured, Estimate]:
        """The paired difference in information of each other layer from the best, all at 95%."""
        top = self.best if self.scanned else self.peak
        others = [member for member in self.curve if member is not self.peak]
        return {m: jointly(m.minus(top, "information"), len(others)) for m in others}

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
        """Whether the labels beat their shuffles, allowing for the choice among models."""
        key = self.peak.setting.any_result.fit.key
        wider = (s.measured.p_value or 0 for s in self.scans if key in s.result.fit.among)
        tried = 1 if self.scanned and self.scanned.baselines else self.competitors
        return self.best.decodable_among(tried) and max(wider, default=0) <= SIGNIFICANT

    @cached_property
    def limit(self) -> Limit | None:
        """The most information that a linear probe could find at any layer, if little was found."""
        found = [member.limit for member in ([self.best] if self.scanned else self.curve)]
        if not (known := [each for each in found if each]):
            return None
        bounds = [each.nats for each in known if each.nats is not None]
        nats = max(bounds) if len(bounds) == len(found) else None
        return Limit(nats, max(each.rows_needed for each in known))

    @property
    def small(self) -> float:
        """The nats of a small effect. Labels with a rare class hold little, so theirs is less."""
        counts = self.best.evidence.label_counts
        return SMALL * min(1, entropy(counts) / log(2)) if counts else SMALL

    @property
    def is_small(self) -> bool:
        """Whether no linear probe could find more than a small effect."""
        return bool(self.limit and self.limit.nats is not None and self.limit.nats <= self.small)

    @property
    def verdict(self) -> Verdict:
        return "decodable" if self.decodable else "absent" if self.is_small else "inconclusive"

    @cached_property
    def explained_by(self) -> dict[str, float]:
        """The `score` of each confound or baseline that may explain ours, the strongest first."""
        if not (self.scanned and self.scanned.baselines):
            found = {n: v for n, v in self.baselines.items() if v >= self.best.test[self.score]}
            return {name: value for name, value in found.items() if name not in _PRIORS}
        most = MOSTLY * self.best.test["information"]
        sizes = {
            name: each.test["information"]
            for name, each in self.scanned.baselines.items()
            if name not in (*_PRIORS, *OWN_ANSWERS) and each.shows_information
            if each.test["information"] > most or not self.scanned.beats(each)
        }
        scores = dict(self.rivals)
        for name, each in self.scanned.beyond.items():
            if name != MODEL_ANSWER and not each.adds and each.alone.shows_information:
                sizes[name], scores[name] = inf, each.alone.test[self.score]
        return {name: scores[name] for name in sorted(sizes, key=lambda n: -sizes[n])}

    def at(self, vectors: Representation) -> Measured | None:
        return next((m for m in self.curve if m.fit.representation == vectors), None)

    def decodable_at(self, vectors: Representation) -> bool | None:
        return member.decodable_among(len(self.curve)) if (member := self.at(vectors)) else None

    @property
    def score(self) -> str:
        return main_score(self.best.test)

    @property
    def baselines(self) -> dict[str, float]:
        """The `score` of guesses that need no vectors."""
        if self.data.contrast:
            return {"chance": self.best.chance}
        test = self.best.setting.summary.test
        found = {"majority class": test.majority_accuracy, "form lookup": test.lookup_accuracy}
        found |= {name: value for name, score, value in test.rivals if score == self.score}
        return {name: value for name, value in found.items() if value is not None}

    @property
    def rivals(self) -> dict[str, float]:
        """The `score` of a scan's baselines, or else of the `baselines` that every fit has."""
        scanned = self.scanned.baselines if self.scanned else {}
        found = {name: each.test[self.score] for name, each in scanned.items()}
        if self.data.contrast:  # calibrating leaves a ranking as it is, or turns it upside down
            found.pop(CALIBRATED_ANSWER, None)
        return found or self.baselines

    def rival_title(self, name: str) -> str:
        """Return a baseline's name for a reader, who may also see a layer 0 read at one token."""
        is_mean = name == EMBEDDINGS and self.model.pooling in ONE_TOKEN
        return "the mean of layer 0" if is_mean else name

    @cached_property
    def layer_weights(self) -> dict[int, float]:
        """The weight of each layer in a learned mix, as the mean over the best probe's seeds."""
        setting = self.best.setting
        by_seed = [setting.runs["probing"][seed].layer_weights for seed in setting.seeds]
        if not all(by_seed):  # a scan's rounds each learn their own
            return {}
        layers = zip(self.best.fit.representation.mix, zip(*by_seed, strict=True), strict=True)
        return {each.layer or 0: fmean(own) for each, own in layers}

    def matched(self, other: "Standing") -> list[Measured]:
        """Return the probes by which two models are compared, each on its best layer."""
        if self.scanned or other.scanned:
            return [self.best, other.best]
        return equally_tuned([self.best_layer, other.best_layer])

    def minus(self, other: "Standing") -> Estimate:
        """Return the paired difference in information from another model."""
        ours, theirs = self.matched(other)
        return ours.minus(theirs, "information")


def standings_of(groups: Iterable[Group], names: Names, scans: Sequence[Scanned]) -> list[Standing]:
    """Rank the models on each data set: the lowest dev loss comes first, and baselines last."""
    scored = (group for group in groups if group.having("loss"))
    models = by_model(scored, names)
    kinds = {key: (key[0], key[1].erased, key[1].untrained_seed is None) for key in models}
    tried = Counter(kinds.values())
    found = [Standing(*key, own, scans, tried[kinds[key]]) for key, own in models.items()]
    ranked: list[Standing] = []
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
    """Leave out the untrained models and the random erasures, unless that leaves none."""
    return [row for row in standings if not row.is_baseline] or standings


def answering(rivals: Sequence[Standing]) -> Standing:
    """Return the row that speaks for one data set: the answer of its scan, or else the first."""
    return next((row for row in rivals if row.scanned and row.scanned.baselines), rivals[0])


def has_layers(standings: Iterable[Standing]) -> bool:
    return any(len(row.curve) > 1 for row in standings)


def layer_of(member: Measured) -> int | None:
    return place(member.fit.data, member.fit.representation).layer


def main_score(scores: Mapping[str, object]) -> str:
    """Return the name of the measure that readers know best, such as accuracy or R2."""
    own = (name for name, measure in MEASURES.items() if measure.compute)
    return next((name for name in ("acc", "r2", *own) if name in scores), "loss")
