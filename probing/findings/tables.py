"""The tables of fits, criteria and differences."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from math import inf, isnan, nan
from statistics import fmean
from typing import Any

import pandas as pd

from probing.core.measures import CRITERIA, MEASURES, LossUnit, per_nat
from probing.core.records import Result, Scores
from probing.core.solvers import SOLVERS, STRENGTHS, is_stepped
from probing.core.spec import Fit, Representation
from probing.core.tasks import CONTROL_TASKS, TASKS
from probing.findings.groups import is_comparable
from probing.findings.intervals import Estimate
from probing.findings.measured import Measured
from probing.findings.missing_fits import Gap
from probing.findings.names import Names, recipe_name
from probing.findings.scans import Scanned
from probing.findings.scores import code_bits, compression, result_value, scores_of, statistic
from probing.findings.settings import Setting

Row = dict[str, Any]
WHOLE_NUMBERS = ("layer", "task_seed", "split_seed", "untrained_seed", "test_words", "rank")
DIFFERENCE_COLUMNS = "data", "a", "b", "measure", "difference", "low", "high", "distinct"
# How a model was read: the fields that were added to `Representation`.
READING = tuple(
    each.name for each in fields(Representation) if each.metadata and each.name != "answers"
)
_ALWAYS = (*CRITERIA, "acc", "loss", "information")  # have columns even where nothing has them


def frame(rows: Iterable[Row], at_least: Sequence[str] = ()) -> pd.DataFrame:
    """Make a table of these rows. With none, it still has the columns `at_least`."""
    table = pd.DataFrame(list(rows) or None)
    if table.empty:
        return pd.DataFrame(columns=list(at_least))
    return table.astype({name: "Int64" for name in WHOLE_NUMBERS if name in table})


def source_columns(fit: Fit) -> Row:
    data, vectors = fit.data, fit.representation
    return {
        "lang": data.lang,
        "corpus": data.corpus,
        "target": data.target,
        "encoder": vectors.encoder,
        "layer": vectors.layer,
    }


def group_columns(setting: Setting) -> Row:
    return source_columns(setting.fit) | {"unit": setting.unit, "task_seed": setting.task_seed}


def name_columns(fit: Fit, names: Names) -> Row:
    """Unique within one analysis, so that rows can be grouped by these two alone."""
    return {
        "data": names.data[fit.data],
        "representation": names.representation[fit.representation],
        "model_labelled_by": fit.data.labeller,
    }


def label_columns(setting: Setting, names: Names) -> Row:
    """Return the columns that tell one group of settings from every other."""
    controls = names.draw(setting.draw)
    return name_columns(setting.fit, names) | {"controls": controls}


def recipe_columns(fit: Fit) -> Row:
    steps = {
        "lr": fit.optimizer.lr,
        "weight_decay": fit.optimizer.weight_decay,
        # Not missing, which `groupby` would drop without a word.
        "max_steps": inf if fit.max_steps is None else float(fit.max_steps),
    }
    shape = {"layers": fit.probe.layers, "width": fit.probe.width}
    return shape | (steps if is_stepped(fit) else dict.fromkeys(steps, nan))


def estimate_columns(name: str, estimate: Estimate) -> Row:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def fits_table(results: Sequence[Result], names: Names, units: LossUnit) -> pd.DataFrame:
    further = {each.name for result in results if result.test for each in result.test.statistics}

    def row(result: Result) -> Row:
        fit, dev, test = result.fit, result.dev, result.test
        bits = code_bits(result)[0] if result.code else nan
        has_forms = result.summary.test.lookup_accuracy is not None
        return {
            "key": fit.key,
            **source_columns(fit),
            **{"task": fit.task, "unit": fit.unit, "task_seed": fit.task_seed},
            **recipe_columns(fit),
            **{"seed": fit.seed, "steps": result.steps, "best_step": result.best_step},
            **{"stop": result.stop, "still_improving": result.still_improving},
            "dev_loss": dev.loss * per_nat(units) if dev else nan,
            "dev_acc": dev.accuracy if dev else nan,
            "test_loss": test.loss * per_nat(units) if test else nan,
            "test_acc": test.accuracy if test else nan,
            "test_words": sum(test.words) if test else None,
            "loss_unit": units,
            **_form_columns([test] if test and has_forms else []),
            **{"codelength_bits": bits, "compression": compression(result, bits)},
            "baseline": names.representation[fit.baseline] if fit.baseline else None,
            "unknown_words": result.unknown_words,
            **name_columns(fit, names),
            **_detail_columns(fit, result.strength),
            "test_p_value": nan if not test or test.p_value is None else test.p_value,
            "test_information": _information(result) * per_nat(units),
            **{
                f"test_{name}": found.value if test and (found := statistic(test, name)) else nan
                for name in MEASURES
                if name in further
            },
        }

    return frame(map(row, results), ("key", "lang", "task", "unit", "seed"))


def criteria_table(members: Sequence[Measured], names: Names, units: LossUnit) -> pd.DataFrame:
    coded = any(not isnan(member.codelength) for member in members)
    conditioned = any("conditional_bits" in member.test for member in members)
    present = {name for member in members for name in member.test}
    shown = [name for name in dict.fromkeys((*_ALWAYS, *MEASURES)) if name in {*_ALWAYS, *present}]

    def row(member: Measured) -> Row:
        setting, fit = member.setting, member.fit
        columns = {"id": setting.id, **group_columns(setting), **recipe_columns(fit)}
        columns["seeds"] = len(setting.seeds)
        for name in shown:
            columns |= estimate_columns(MEASURES[name].column, member.shown(name, units))
        for name in (name for name in shown if not MEASURES[name].compute):
            columns[f"dev_{name}"] = member.dev.get(name, nan) * MEASURES[name].scale(units)
        if conditioned:
            columns["baseline"] = setting.baseline and names.representation[setting.baseline]
        if coded:
            columns["codelength_bits"] = member.codelength
            columns["compression"] = member.test.get("compression", nan)
            columns["bits_saved"] = member.bits_saved
        for task in CONTROL_TASKS:
            tests = member.test_scores(task)
            columns[f"{task}_acc"] = _mean([test.accuracy for test in tests])
            columns[f"{task}_loss"] = _mean([test.loss for test in tests]) * per_nat(units)
        columns |= {f"{name}_inflated": member.inflated(name) for name in CRITERIA}
        columns["loss_unit"] = units
        columns |= form_columns(setting)
        columns["seed_list"] = " ".join(map(str, setting.seeds))
        columns["draws"] = len(setting.draw.seeds) if setting.unit else 0
        return columns | label_columns(setting, names) | _detail_columns(fit)

    return frame(map(row, members), ("id", "lang", "unit", "seeds", *CRITERIA))


def form_columns(setting: Setting) -> Row:
    """Return the test accuracy on seen and unseen forms, beside guesses that need no vectors."""
    test = setting.summary.test
    scores = [scores_of(setting.runs["probing"][seed], "test") for seed in setting.seeds]
    columns = _form_columns(scores if test.lookup_accuracy is not None else [])
    columns["majority_acc"] = nan if test.majority_accuracy is None else test.majority_accuracy
    columns["lookup_acc"] = nan if test.lookup_accuracy is None else test.lookup_accuracy
    return columns


def difference_rows(a: Measured, b: Measured, names: Names, units: LossUnit) -> Iterator[Row]:
    """Yield `a` minus `b` on test, for each measure that both have."""
    for name, measure in MEASURES.items():
        if name in a.test and name in b.test:
            found, fair = a.minus(b, name) * measure.scale(units), is_comparable(a, b, name)
            row: Row = {
                "data": names.data[a.fit.data],
                "a": names.representation[a.fit.representation],
                "b": names.representation[b.fit.representation],
                "measure": name,
                **{"difference": found.value, "low": found.low, "high": found.high},
                "distinct": fair and (found.low > 0 or found.high < 0),
                "measured_in": measure.shown_in(units),
                "unit": a.setting.unit if a.setting.unit == b.setting.unit else None,
            }
            for side, member in (("a", a), ("b", b)):
                row[f"id_{side}"] = member.setting.id
                row[f"probe_{side}"] = recipe_name(member.fit)
                row[f"controls_{side}"] = names.controls(member.setting.draw)
            yield row | {
                "note": "" if fair else "controls of different widths: compare information"
            }


def confusion_rows(member: Measured, names: Names) -> Iterator[Row]:
    """Yield the count of test examples for each label and guess, as the mean over the seeds."""
    setting, totals = member.setting, Counter[tuple[int, int]]()
    runs = [scores_of(setting.runs["probing"][seed], "test").confusion for seed in setting.seeds]
    for cells in runs:
        totals.update({(label, guess): n for label, guess, n in cells})
    classes, about = setting.summary.classes, {"id": setting.id} | name_columns(member.fit, names)
    for (label, guess), n in sorted(totals.items()):
        cell = {"label": classes[label], "predicted": classes[guess]}
        yield about | cell | {"count": n / sum(map(bool, runs))}


def missing_table(gaps: Iterable[Gap], names: Names) -> pd.DataFrame:
    return frame(
        group_columns(gap.setting)
        | {"probe": recipe_name(gap.setting.fit)}
        | {"task": gap.task, "seed": gap.seed, "reason": gap.reason}
        | label_columns(gap.setting, names)
        for gap in gaps
    )


def _information(result: Result) -> float:
    if result.test is None or (TASKS[result.fit.task].random_labels and not result.test.prior_sums):
        return nan  # format 1 kept the counts of the true labels alone
    return result_value(result, "test", "information") or 0.0


def _mean(values: Sequence[float]) -> float:
    return fmean(values) if values else nan


def _form_columns(tests: Sequence[Scores]) -> Row:
    unseen = sum(test.unseen_words for test in tests)
    unseen_hits = sum(test.unseen_hits for test in tests)
    seen = sum(sum(test.words) for test in tests) - unseen
    seen_hits = sum(sum(test.hits) for test in tests) - unseen_hits
    return {
        "seen_acc": seen_hits / seen if seen else nan,
        "unseen_acc": unseen_hits / unseen if unseen else nan,
    }


def _detail_columns(fit: Fit, chosen_strength: float | None = None) -> Row:
    """Return the rest of a fit's recipe as columns, so that no two different rows look alike."""
    data, vectors = fit.data, fit.representation
    return {
        **{"data_digest": data.digest, "split_seed": data.split_seed},
        **{"revision": vectors.revision, "encoder_width": vectors.width},
        **{"pooling": vectors.pooling, "untrained_seed": vectors.untrained_seed},
        **{"patience": fit.patience, "batch_size": fit.batch_size},
        **{"least_gain": fit.least_gain, "centred": fit.standardize and fit.centred},
        **{
            f"{name}_{field}": getattr(part, field)
            for name, part in (("probe", fit.probe), ("optimizer", fit.optimizer))
            for field in ("target", "options", "source")
        },
        **{"solver": fit.probe.solver, "standardize": fit.standardize, "objective": data.objective},
        **{
            key: (chosen_strength or fit.probe.strength)
            if key == SOLVERS[fit.probe.solver].strength
            else nan
            for key in STRENGTHS
        },
        **{name: getattr(vectors, name) for name in READING},
        **{"tested_on": data.tested_on, "f1_without": "|".join(data.f1_without)},
        "folds": data.folds,
        "mix": bool(vectors.mix),
        "parts": "; ".join(map(str, vectors.parts)),
        "rank": fit.probe.rank,
        "erased": vectors.erased and str(vectors.erased),
    }


def beyond_table(scanned: Scanned | None) -> pd.DataFrame:
    """Return a row for each confound of a scan, with what the vectors add to it."""
    return pd.DataFrame(
        {"confound": name, "adds": each.adds, "p_value": each.p_value}
        | estimate_columns("information", each.added)
        | estimate_columns("alone", each.alone.estimate("information"))
        for name, each in (scanned.beyond if scanned else {}).items()
    )
