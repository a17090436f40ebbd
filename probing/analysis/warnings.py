"""Why a number may not mean what it seems to. Sound results on clean data give no line."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import isfinite

from probing.analysis import traps
from probing.analysis.gaps import Gap
from probing.analysis.groups import Group
from probing.analysis.measured import Measured
from probing.analysis.names import Names, recipe_name
from probing.analysis.scores import Evidence
from probing.analysis.text import NAMED, count, number, some, values
from probing.grouping import group_by
from probing.measures import LossUnit, per_nat
from probing.spec import Result
from probing.tasks import TASKS

MOSTLY_EXCESS = 0.25  # the share of the recommended probe's gain from which a mark is not enough


def warnings(
    results: Sequence[Result], sources: Iterable[tuple[Measured, Sequence[Group]]],
    gaps: Sequence[Gap], names: Names, units: LossUnit,
) -> list[str]:  # fmt: skip
    """`sources` has each recommended probe, with the groups of its data and representation."""
    found = list(_about_inputs(results, names))
    for leader, groups in sources:
        found += [
            (names.source(leader.setting), line) for line in _about_answer(leader, groups, units)
        ]
        run = leader.setting.runs["probing"][leader.setting.seeds[0]]
        if run.test and run.test.hits:
            line = traps.measurement(run.summary.classes, run.test.confusion)
            found.append((names.data[run.fit.data], line))
    by_line = group_by((pair for pair in found if pair[1]), lambda pair: pair[1])
    lines = [f"{some(subject for subject, _ in pairs)}: {line}" for line, pairs in by_line.items()]
    return [*lines, *_failures(results, names), *_incomplete(gaps, names)]


def _about_inputs(results: Sequence[Result], names: Names) -> Iterator[tuple[str, str | None]]:
    for data, own in group_by(results, lambda result: result.fit.data).items():
        facts, summary = next((r.facts for r in own if r.facts), {}), own[0].summary
        lines = [trap(facts) for trap in (traps.repeated, traps.left_out, traps.not_the_text)]
        lines.append(traps.too_few(Evidence.of(own[0])))
        counts = zip(
            summary.classes, summary.train.label_counts, summary.test.label_counts, strict=False
        )
        if new := [name for name, in_train, in_test in counts if in_test and not in_train]:
            lines.append(f"labels in test but not in training: {some(new)}.")
        yield from ((names.data[data], line) for line in lines)

        with_facts = group_by((r for r in own if r.facts), lambda result: result.fit.representation)
        for trap in traps.badly_scaled, traps.first_words:
            said = {
                names.representation[vectors]: line
                for vectors, runs in with_facts.items()
                if trap is not traps.badly_scaled or not all(run.fit.standardize for run in runs)
                if (line := trap(runs[0].facts or {}))
            }
            if said:  # one line for all layers, with the first one's figure
                yield f"{names.data[data]}, {some(said)}", next(iter(said.values()))


def _about_answer(
    leader: Measured, groups: Sequence[Group], units: LossUnit
) -> Iterator[str | None]:
    test, fit = leader.setting.summary.test, leader.fit
    if leader.setting.diverged("probing"):
        yield "every setting has a seed that diverged, so the recommended one is not to be trusted."
    if "acc" in leader.test:
        yield traps.no_better(leader.test["acc"], test.majority_accuracy, "the majority class")
        yield traps.no_better(leader.test["acc"], test.lookup_accuracy, "the form lookup")
    elif leader.test["information"] <= 0:
        yield "the probe does not beat guessing the training mean."
    for group in groups:
        member = group.with_recipe(fit)
        if (
            member
            and member.inflated("f_ent")
            and member.excess("f_ent") > MOSTLY_EXCESS * member.test["f_ent"]
        ):
            excess = number(member.excess("f_ent") * per_nat(units))
            yield (
                f"the control function does {excess} {units} worse than guessing from the prior, "
                "which inflates the gain (f_ent). Read information instead."
            )
            break
    if fit.probe.strength:
        path = {
            member.fit.probe.strength or 0.0: member.dev_loss()
            for group in groups
            for member in group.having("loss")
            if replace(member.fit, probe=fit.probe) == fit
            and member.fit.probe.solver == fit.probe.solver
        }
        yield traps.path_end(fit.probe.solver, path, leader.dev["information"])


def _failures(results: Sequence[Result], names: Names) -> Iterator[str]:
    def cases(failed: Sequence[Result]) -> str:
        return some(f"{names.data[each.fit.data]}, {recipe_name(each.fit)}" for each in failed)

    if diverged := [result for result in results if result.stop == "diverged"]:
        yield (
            f"{count(len(diverged), 'fit')} diverged and gave no scores, and such a setting "
            f"does not compete: {cases(diverged)}."
        )
    if overflowed := [r for r in results if r.test and not isfinite(r.test.loss)]:
        yield (
            f"{count(len(overflowed), 'fit')} had a finite dev loss but no finite test loss; look "
            f"for extreme test vectors: {cases(overflowed)}."
        )


def _incomplete(gaps: Sequence[Gap], names: Names) -> Iterator[str]:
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
        yield f"Incomplete: {names.group(setting)}, {recipe_name(setting.fit)} lacks {lacks}."
    if len(by_setting) > NAMED:
        yield f"{len(by_setting):,} settings are incomplete in all; missing.csv lists them."
    if by_setting:
        yield "A setting's criteria use only the seeds that have all three tasks."


def _task(gap: Gap) -> str:
    return gap.task if gap.reason == "not run" else f"{gap.task} (diverged)"
