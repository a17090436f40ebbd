"""The one list of warnings: why a number may mislead. Sound results on clean data get none."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import isfinite
from typing import NamedTuple

from probing.core.interventions import FEWEST_CONTROLS
from probing.core.measures import MEASURES, LossUnit, per_nat
from probing.core.records import OWN_BEHAVIOUR, Result
from probing.core.solvers import SOLVERS
from probing.core.spec import Data, Representation
from probing.core.tasks import TASKS
from probing.findings.ablations import SHUFFLED, Profile, layers_of, subject
from probing.findings.groups import Group, best
from probing.findings.measured import Measured
from probing.findings.missing_fits import Gap
from probing.findings.names import Names, recipe_name
from probing.findings.scans import Transfer
from probing.findings.scores import Evidence
from probing.findings.standings import Standing, trained
from probing.findings.text import NAMED, capital, count, number, some, values
from probing.grouping import group_by

MOSTLY_EXCESS = 0.25  # the share of the recommended probe's gain from which a mark is not enough

Requests = Mapping[str, Collection[str]]  # by a command's folder, the keys that it asked for
Facts = Mapping[str, float]
Confusion = Sequence[tuple[int, int, int]]

USUAL_SCALE = (0.01, 5.0)  # the root mean square of inputs that an MLP takes as they are
MOST_REPEATED = 0.1  # natural text repeats a few short sentences
FEWEST_EXAMPLES = 10
FEWEST_NEGATIVES = 100  # below this, 1% false positives is none at all
PICKED_ON_TEST = (
    "these layers were cross-validated by separate commands, so the best one flatters for having "
    "been picked. Give them all to one command, which trains nothing again."
)


class Topic(NamedTuple):
    data: Data
    vectors: Representation | None = None  # None for all that read the data


Found = Iterator[tuple[Topic, str | None]]


@dataclass(frozen=True)
class Caution:
    line: str
    subjects: Collection[Topic] = ()

    def concerns(self, standing: Standing) -> bool:
        read = (None, *standing.by_layer)
        return any(Topic(standing.data, vectors) in self.subjects for vectors in read)


def cautions(
    results: Sequence[Result], standings: Sequence[Standing], gaps: Sequence[Gap], names: Names,
    units: LossUnit,
) -> list[Caution]:  # fmt: skip
    found = [pair for own in group_by(results, _data).values() for pair in _about_inputs(own)]
    found += [  # an untrained model is meant to do badly
        (Topic(row.data, row.best.fit.representation), line)
        for row in trained(standings)
        for line in _about_best(row, units)
    ]
    found += [pair for row in standings for pair in _about_layers(row)]
    found += [(Topic(row.data), line) for row in standings for line in _about_transfer(row)]
    merged = [
        Caution(_with_subjects(line, subjects, names), subjects)
        for line, pairs in group_by(found, lambda pair: pair[1]).items()
        if line and (subjects := [subject for subject, _ in pairs])
    ]
    return [*merged, *_failures(results, names), *_incomplete(gaps, names)]


def unfinished(requests: Requests, results: Iterable[Result]) -> str | None:
    stored = {result.fit.key for result in results}
    lacking = {name: set(keys) - stored for name, keys in requests.items()}
    if not (missing := set().union(*lacking.values())):
        return None
    cases = (
        f"{len(of):,} of {len(requests[name]):,} in {name}" for name, of in lacking.items() if of
    )
    return (
        f"Incomplete: there is no result for {count(len(missing), 'fit')} that a sweep asked for "
        f"({some(cases)}). Its jobs failed, were stopped or are still running. Repeat its command "
        "to finish it, or delete its folder to give it up."
    )


def _data(result: Result) -> Data:
    return result.fit.data


def _with_subjects(line: str, subjects: Sequence[Topic], names: Names) -> str:
    """Say which data and layers a line is about, unless there is nothing else it could be about."""
    every = set(names.model_of) - {each for each in names.model_of if not each.encoder}
    read = {subject.vectors for subject in subjects}
    if len(names.title) == 1 and (None in read or read >= every):
        return capital(line)
    return f"{some(_named(subjects, names))}: {line}"


def _about_transfer(standing: Standing) -> Iterator[str]:
    for name, each in standing.scanned.transfer.items() if standing.scanned else ():
        yield from in_transfer(name, each)


def _named(subjects: Sequence[Topic], names: Names) -> Iterator[str]:
    for data, own in group_by(subjects, lambda subject: subject.data).items():
        layers = names.layers(data, [each.vectors for each in own if each.vectors])
        title = names.short[data] if len(names.title) > 1 or not layers else ""
        yield ", ".join(filter(None, [title, layers]))


def _about_inputs(results: Sequence[Result]) -> Found:
    """Yield the warnings about the examples and vectors of the results on one data set."""
    data, summary = results[0].fit.data, results[0].summary
    with_facts = [result for result in results if result.facts]
    facts = next((result.facts or {} for result in with_facts), {})
    for trap in (
        found_groups,
        in_label_order,
        extreme_rows,
        repeated,
        shared_groups,
        unlabelled,
        read_as_numbers,
        not_the_text,
        cut_words,
    ):
        yield Topic(data), trap(facts)
    yield Topic(data), too_few(Evidence.of(results[0]))
    counts = summary.train.label_counts, summary.test.label_counts
    labels = zip(summary.classes, *counts, strict=False)
    new = [name for name, seen, n in labels if n and not seen]
    yield Topic(data), new_labels(summary.untrained_labels or new)

    said = {
        result.fit.representation: line
        for result in with_facts
        if not result.fit.standardize and (line := badly_scaled(result.facts or {}))
    }
    # One line for all layers, with the first one's figure.
    yield from ((Topic(data, vectors), next(iter(said.values()))) for vectors in said)


def _about_layers(standing: Standing) -> Found:
    """Yield the warnings about how a model's layers were tuned and picked."""
    leader = standing.best
    run = leader.setting.runs["probing"][leader.setting.seeds[0]]
    if run.test and run.test.hits:
        yield Topic(standing.data), measurement(run.summary.classes, run.test.confusion)
    for vectors, layer in standing.by_layer.items():
        yield Topic(standing.data, vectors), _about_tuning(layer)
    if leader.fit.data.tests_folds and not standing.scanned and len(standing.curve) > 1:
        yield Topic(standing.data), PICKED_ON_TEST


def _about_best(standing: Standing, units: LossUnit) -> Iterator[str | None]:
    leader = standing.best
    yield dominant(leader, units)
    for name, value in standing.baselines.items():
        score = standing.score
        yield no_better(leader.test[score], value, f"the {name}", MEASURES[score].title)
    if not (standing.baselines or dominant(leader, units)):
        yield no_better_than_the_mean(leader.test["information"])
    for member in filter(lambda member: member.inflated("f_ent"), standing.controlled):
        if (excess := member.excess("f_ent")) > MOSTLY_EXCESS * member.test["f_ent"]:
            yield (
                f"the control function does {number(excess * per_nat(units))} {units} worse than "
                "guessing from the prior, which inflates the gain. Read information instead."
            )
            break


def _about_tuning(layer: Group) -> str | None:
    leader = best(layer.members, "loss")
    fit = leader.fit
    if leader.setting.diverged("probing"):
        return (
            "every setting has a seed that diverged, so the recommended one is not to be trusted."
        )
    if fit.probe.path:
        losses = zip(fit.probe.path, leader.setting.any_result.path_losses, strict=False)
        return path_end(fit.probe.solver, dict(losses), leader.dev["information"])
    if not fit.probe.strength:
        return None
    path = {
        member.fit.probe.strength or 0.0: member.dev_loss()
        for member in layer.members
        if replace(member.fit, probe=fit.probe) == fit
        and member.fit.probe.solver == fit.probe.solver
    }
    return path_end(fit.probe.solver, path, leader.dev["information"])


def _failures(results: Sequence[Result], names: Names) -> Iterator[Caution]:
    diverged = [result for result in results if result.stop == "diverged"]
    overflowed = [result for result in results if result.test and not isfinite(result.test.loss)]
    for failed, how in (
        (diverged, "diverged and gave no scores, and such a setting does not compete"),
        (
            [result for result in results if result.stop == "unconverged"],
            "did not converge, and such a setting is chosen only if all are like it",
        ),
        (
            overflowed,
            "had a finite dev loss but no finite test loss; look for extreme test vectors",
        ),
    ):
        if fits := [result.fit for result in failed]:
            cases = some(f"{names.title[fit.data]}, {recipe_name(fit)}" for fit in fits)
            subjects = {Topic(fit.data, fit.representation) for fit in fits}
            yield Caution(f"{count(len(fits), 'fit')} {how}: {cases}.", subjects)


def _incomplete(gaps: Sequence[Gap], names: Names) -> Iterator[Caution]:
    # A task that was run without its partners is the user's choice; missing.csv still lists it.
    by_setting = {
        setting: found
        for setting, found in group_by(gaps, lambda gap: gap.setting).items()
        if setting.unit or any(not TASKS[gap.task].is_control for gap in found)
    }
    for setting, found in list(by_setting.items())[:NAMED]:
        seeds = {t: values(g.seed for g in of) for t, of in group_by(found, _task).items()}
        lacks = "; ".join(
            f"{' and '.join(tasks)} for seed {which}"
            for which, tasks in group_by(seeds, seeds.__getitem__).items()
        )
        line = f"Incomplete: {names.group(setting)}, {recipe_name(setting.fit)} lacks {lacks}."
        yield Caution(line, [Topic(setting.fit.data, setting.fit.representation)])
    if len(by_setting) > NAMED:
        line = f"{len(by_setting):,} settings are incomplete in all; missing.csv lists them."
        yield Caution(line, {Topic(s.fit.data, s.fit.representation) for s in by_setting})
    if by_setting:
        yield Caution("A setting's criteria use only the seeds that have all three tasks.")


def _task(gap: Gap) -> str:
    return gap.task if gap.reason == "not run" else f"{gap.task} (diverged)"


def about_ablation(profile: Profile, names: Names) -> Iterator[str]:
    model, effects = subject(profile, names), profile.effects
    if leaky := [effect for effect in effects if effect.leaks]:
        yield (
            f"{model}: at {layers_of(leaky)} the erasure leaves much of the labels in held-out "
            "text, so the model may use them more than this shows. More training text helps."
        )
    few = [e for e in effects if e not in profile.ranked and e.kind_of_controls != SHUFFLED]
    if few and profile.ranked:  # if no layer has enough, the verdict says so
        yield f"{model}: {layers_of(few)} had under {FEWEST_CONTROLS} controls, so no verdict."
    if (spared := effects[0].ablated.spared) > 0.01:
        yield (
            f"{model}: {spared:.0%} of what is labelled lies at the first position, which is never "
            "erased in a decoder. With bos at its default, nothing labelled lies there."
        )
    helps = any(effect.rise.high < 0 and effect.excess.high < 0 for effect in effects)
    if helps and profile.behaviour == OWN_BEHAVIOUR and not any(map(profile.used, effects)):
        yield f"{model}: erasure lowers your behaviour. It must be a loss, where more is worse."


def unlabelled(facts: Facts) -> str | None:
    parts = [
        f"{count(int(facts[name]), 'example')} with {why}"
        for name, why in (("ignored", "the label -100"), ("missing", "no label"))
        if facts.get(name)
    ]
    return f"left out as unlabelled: {' and '.join(parts)}." if parts else None


def read_as_numbers(facts: Facts) -> str | None:
    if not (distinct := int(facts.get("whole_numbers", 0))):
        return None
    return (
        f"the labels are {distinct:,} different whole numbers, so they were read as a measurement. "
        "If they name classes, use the objective classes."
    )


def repeated(facts: Facts) -> str | None:
    if (share := facts.get("repeated", 0)) <= MOST_REPEATED:
        return None
    return (
        f"{share:.0%} of the test examples are also in train, so the scores may show memory and "
        "not generalisation. Remove the repeats, or give equal inputs one group."
    )


def found_groups(facts: Facts) -> str | None:
    """Say which rows were kept together though the user gave no groups."""
    parts = []
    if copies := facts.get("copies"):
        parts.append(f"{copies:,.0f} rows are copies or near copies of others")
    if run := facts.get("runs"):
        parts.append(f"neighbouring rows are alike, in runs of about {run:,.0f}")
    if not parts:
        return None
    drifts = " The inputs drift along the whole file, so only nearby rows were compared."
    return (
        f"{' and '.join(parts)}, so these were kept together as groups."
        f"{drifts if facts.get('drifts') else ''} Give your own groups, or turn this off with "
        "groups=False (--no-grouping, corpus.find_groups=false)."
    )


def in_label_order(facts: Facts) -> str | None:
    if not facts.get("by_label"):
        return None
    return (
        "the rows are sorted by their label, and neighbours are more alike than it explains. If "
        "they were also collected in this order, the probe may read a drift in place of the label."
    )


def extreme_rows(facts: Facts) -> str | None:
    if not (share := facts.get("extreme")):
        return None
    return (
        f"about {share:.1%} of the vectors lie over 20 times as far out as is usual, and may "
        "spoil the probe. Check them, or leave out their labels."
    )


def dominant(scored: Measured, units: LossUnit) -> str | None:
    if not (found := scored.test_scores("probing")[0].dominant):
        return None
    without, with_it = (number(x * per_nat(units)) for x in (found[1], scored.test["information"]))
    return (
        f"{'one test example' if found[0] < 0 else f'row {found[0]}'} alone moves the information "
        f"from {without} to {with_it} {units}. Check its label and its input."
    )


def shared_groups(facts: Facts) -> str | None:
    if not (share := facts.get("shared_groups")):
        return None
    return (
        f"{share:.0%} of the test examples have a group that another table trains on. Give the "
        "tables a split column on which they agree."
    )


def not_the_text(facts: Facts) -> str | None:
    if (share := facts.get("blank", 0)) > 0.01:
        return f"{share:.0%} of the words are in sentences of nothing but _, with no text."
    return None


def cut_words(facts: Facts) -> str | None:
    if (share := facts.get("cut", 0)) <= 0.1:
        return None
    return (
        f"{share:.0%} of the rows have a span that starts or ends inside a word. Offsets count "
        "characters from 0, and the end is not included."
    )


def badly_scaled(facts: Facts) -> str | None:
    """Warn of very large or small vectors that a probe reads without standardising."""
    if not (scale := facts.get("scale")) or USUAL_SCALE[0] <= scale <= USUAL_SCALE[1]:
        return None
    return (
        f"standardize was off, and the vectors' values are far from 1 in size (root mean square "
        f"{scale:.3g}), so a probe may fail on what is there."
    )


def too_few(evidence: Evidence) -> str | None:
    if evidence.groups < FEWEST_EXAMPLES:
        return f"the test set has only {count(evidence.groups, 'independent example')}."
    if evidence.minority < FEWEST_EXAMPLES:
        few = count(int(evidence.minority), "example")
        return f"the test set has only {few} outside its largest class."
    return None


def in_transfer(name: str, found: Transfer) -> Iterator[str]:
    facts, summary = found.rows.facts, found.rows.summary
    has_recall = "recall_at_1pct_fpr" in found.there.test
    if has_recall and (negatives := summary.test.label_counts[0]) < FEWEST_NEGATIVES:
        yield (
            f"recall at 1% false positives rests on only {count(negatives, 'negative')} in {name}, "
            "too few to place that threshold."
        )
    if facts["repeated"] > MOST_REPEATED:
        yield f"the probe was trained on {facts['repeated']:.0%} of the inputs of {name}."
    elif facts["shared_groups"]:
        yield (
            f"the probe was trained on the groups of {facts['shared_groups']:.0%} of the rows of "
            f"{name}, so its scores there may show memory of those groups."
        )
    if facts["missing"]:
        yield f"left out of {name} as unlabelled: {count(int(facts['missing']), 'example')}."
    if summary.untrained_labels:
        yield f"labels in {name} but not in training: {some(summary.untrained_labels)}."


def no_better(value: float, baseline: float, name: str, score: str = "accuracy") -> str | None:
    if value > baseline + 1e-9:
        return None
    return f"the probe does not beat {name}, whose {score} is {number(baseline)}."


def no_better_than_the_mean(information: float) -> str | None:
    return "the probe does not beat guessing the training mean." if information <= 0 else None


def new_labels(labels: Sequence[str]) -> str | None:
    return f"labels in test but not in training: {some(labels)}." if labels else None


def measurement(classes: Sequence[str], confusion: Confusion) -> str | None:
    """Point out classes that may be a measurement, though their values alone did not show it.

    Numbers that name classes run from 0 or 1, and errors among them ignore their order.
    """
    try:
        values = [float(name) for name in classes]
    except ValueError:
        return None
    ordered = sorted(values)
    if len(values) < 10:
        return None
    are_ids = ordered[0] in (0, 1) and all(b - a == 1 for a, b in pairwise(ordered))
    if (len(values) < 20 or are_ids) and not _errs_by_little(values, confusion):
        return None
    return (
        f"the {len(values)} classes are numbers from {ordered[0]:g} to {ordered[-1]:g}. If they "
        'are a measurement, use objective="numbers" (for train.py, target.objective=numbers).'
    )


def _errs_by_little(values: Sequence[float], confusion: Confusion) -> bool:
    """Return whether wrong guesses lie far nearer to their own labels than to other labels."""
    errors = [(values[label], values[guess], n) for label, guess, n in confusion if label != guess]
    total = sum(n for _, _, n in errors)
    if total < 20 or len(errors) < 10:
        return False
    label_mean, guess_mean = (sum(e[side] * e[2] for e in errors) / total for side in (0, 1))
    covariance = sum((a - label_mean) * (b - guess_mean) * n for a, b, n in errors) / total
    squared = sum((a - b) ** 2 * n for a, b, n in errors) / total
    return squared < 0.3 * (squared + 2 * covariance)


def path_end(solver: str, dev_losses: Mapping[float, float], information: float) -> str | None:
    """Warn if the best strength is the first or last tried, and the loss was still falling."""
    strengths = sorted(dev_losses)
    best = min(strengths, key=dev_losses.__getitem__)
    if len(strengths) < 2 or best not in (strengths[0], strengths[-1]):
        return None
    lowest = best == strengths[0]
    fall = dev_losses[strengths[1 if lowest else -2]] - dev_losses[best]
    # Nothing lies beyond a probe that is as good as perfect, or one that has shrunk to the prior.
    if 0 <= dev_losses[best] < 0.02 or information <= 0 or fall <= 0.01 * min(information, 0.5):
        return None
    name = SOLVERS[solver].strength
    return (
        f"the best {name}, {best:g}, is at the end of those tried, and the dev loss was still "
        f"falling. Try a {'smaller' if lowest else 'larger'} {name}."
    )
