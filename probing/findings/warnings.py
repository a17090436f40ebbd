"""The one list of warnings: why a number may mislead. Sound results on clean data get none."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isfinite
from typing import NamedTuple

from probing.core.interventions import FEWEST_CONTROLS
from probing.core.measures import MEASURES, LossUnit
from probing.core.records import OWN_BEHAVIOUR, Result
from probing.core.spec import Data, Representation
from probing.core.tasks import TASKS
from probing.findings.ablations import SHUFFLED, Profile, layers_of, subject
from probing.findings.groups import Group, best
from probing.findings.missing_fits import Gap
from probing.findings.names import Names, recipe_name
from probing.findings.scores import Evidence, new_labels_of
from probing.findings.standings import Standing, trained
from probing.findings.text import NAMED, capital, count, joined, some, span, values
from probing.findings.warning_checks import (
    Line,
    WithScores,
    badly_scaled,
    cut_words,
    dominant,
    extreme_rows,
    found_groups,
    in_label_order,
    in_transfer,
    inflated_gain,
    measurement,
    new_labels,
    no_better,
    no_better_than_the_mean,
    not_the_text,
    path_end,
    read_as_numbers,
    repeated,
    shared_groups,
    too_few,
    unlabelled,
)
from probing.grouping import group_by

_MOST_LAYERS = 4  # that a warning on several data sets names; the overview marks each row

Requests = Mapping[str, Collection[str]]  # by a command's folder, the keys that it asked for

PICKED_ON_TEST = (
    "these layers were cross-validated by separate commands, so the best one flatters for having "
    "been picked. Give them all to one command, which trains nothing again."
)


class Topic(NamedTuple):
    data: Data
    vectors: Representation | None = None  # None for all that read the data


Found = Iterator[tuple[Topic, Line | None]]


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
    # How a probe does on other data is the finding of a transfer study, and no fault.
    at_home = [row for row in standings if not row.data.tested_on] or standings
    found += [  # an untrained model is meant to do badly
        (Topic(row.data, row.best.fit.representation), line)
        for row in trained(at_home)
        for line in _about_best(row, units)
    ]
    found += [pair for row in at_home for pair in _about_layers(row)]
    found += [(Topic(row.data), line) for row in standings for line in _about_transfer(row)]
    said = [(subject, line) for subject, line in found if line]
    merged = []
    for pairs in group_by(said, lambda pair: _wording(pair[1])).values():
        subjects, lines = zip(*pairs, strict=True)
        merged.append(Caution(_with_subjects(_as_one(lines), subjects, names), subjects))
    return [*merged, *_failures(results, names), *_incomplete(gaps, names)]


def _wording(line: Line) -> str:
    return line.template if isinstance(line, WithScores) else line


def _as_one(lines: Sequence[Line]) -> str:
    """Return one line for several that have the same wording, with the range of each score."""
    if isinstance(lines[0], str):
        return lines[0]
    columns = zip(*(line.scores for line in lines if isinstance(line, WithScores)), strict=True)
    return lines[0].template.format(*map(span, columns))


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
    sets = [*dict.fromkeys(names.short[subject.data] for subject in subjects)]
    if len(sets) > 1 and None not in read and len(distinct := set(subjects)) > _MOST_LAYERS:
        return f"{count(len(distinct), 'layer')} on {joined(sets)}: {line}"
    return f"{some(_named(subjects, names))}: {line}"


def _about_transfer(standing: Standing) -> Iterator[str]:
    for rows in standing.scanned.procedure.transfer if standing.scanned else ():
        yield from in_transfer(rows)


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
    yield Topic(data), new_labels(new_labels_of(summary))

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


def _about_best(standing: Standing, units: LossUnit) -> Iterator[Line | None]:
    leader = standing.best
    yield dominant(leader, units)
    for name, value in standing.baselines.items():
        score = standing.score
        yield no_better(leader.test[score], value, f"the {name}", MEASURES[score].title)
    if not (standing.baselines or dominant(leader, units)):
        yield no_better_than_the_mean(leader.test["information"])
    yield inflated_gain(standing.controlled, units)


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
