"""The tables of fits, criteria and correlations."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import combinations
from math import inf, isnan, nan
from statistics import fmean
from typing import Any

import pandas as pd

from probing.analysis import agreement
from probing.analysis.groups import Group
from probing.analysis.intervals import Estimate
from probing.analysis.measures import (
    CRITERIA,
    MEASURES,
    RANKINGS,
    Measured,
    Units,
    code_bits,
    per_nat,
    scale,
    scores_of,
)
from probing.analysis.names import Names, recipe_name
from probing.analysis.settings import Gap, Setting
from probing.spec import CONTROLS, Fit, Result, Scores

Row = dict[str, Any]
UNKNOWN = Estimate(nan, nan, nan)
WHOLE_NUMBERS = ("layer", "task_seed", "split_seed", "untrained_seed", "test_words")
CORRELATION_COLUMNS = ("lang", "unit", "x", "y", "rho", "low", "high", "n", "note")


def frame(rows: Iterable[Row], at_least: Sequence[str] = ()) -> pd.DataFrame:
    """With no rows, the table still has the columns `at_least`."""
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
    """These tell one group of settings from every other."""
    controls = names.draw(setting.unit, setting.task_seed)
    return name_columns(setting.fit, names) | {"controls": controls}


def recipe_columns(fit: Fit) -> Row:
    return {
        "layers": fit.probe.layers,
        "width": fit.probe.width,
        "lr": fit.optimizer.lr,
        "weight_decay": fit.optimizer.weight_decay,
        # Not missing, which `groupby` would drop without a word.
        "max_steps": inf if fit.max_steps is None else float(fit.max_steps),
    }


def column_on_test(measure: str) -> str:
    return f"test_{measure}" if measure in ("acc", "loss") else measure


def estimate_columns(name: str, estimate: Estimate) -> Row:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def still_improving(result: Result) -> bool:
    """The budget ended the fit while its latest dev loss was its best."""
    return result.stop == "budget" and result.dev is not None and result.best_step == result.steps


def fits_table(results: Iterable[Result], names: Names, units: Units) -> pd.DataFrame:
    def row(result: Result) -> Row:
        fit, dev, test = result.fit, result.dev, result.test
        bits, uniform = code_bits(result) if result.code else (nan, nan)
        has_forms = result.summary.test.lookup_accuracy is not None
        return {
            "key": fit.key,
            **source_columns(fit),
            **{"task": fit.task, "unit": fit.unit, "task_seed": fit.task_seed},
            **recipe_columns(fit),
            **{"seed": fit.seed, "steps": result.steps, "best_step": result.best_step},
            **{"stop": result.stop, "still_improving": still_improving(result)},
            "dev_loss": dev.loss * per_nat(units) if dev else nan,
            "dev_acc": dev.accuracy if dev else nan,
            "test_loss": test.loss * per_nat(units) if test else nan,
            "test_acc": test.accuracy if test else nan,
            "test_words": sum(test.words) if test else None,
            "loss_unit": units,
            **_form_columns([test] if test and has_forms else []),
            **{"codelength_bits": bits, "compression": uniform / bits if bits else nan},
            "baseline": names.representation[fit.baseline] if fit.baseline else None,
            "unknown_words": result.unknown_words,
            **name_columns(fit, names),
            **_detail_columns(fit),
        }

    return frame(map(row, results), ("key", "lang", "task", "unit", "seed"))


def criteria_table(members: Sequence[Measured], names: Names, units: Units) -> pd.DataFrame:
    coded = any("compression" in member.test for member in members)
    conditioned = any("conditional_bits" in member.test for member in members)

    def row(member: Measured) -> Row:
        setting, fit = member.setting, member.fit
        columns = {"id": setting.id, **group_columns(setting), **recipe_columns(fit)}
        columns["seeds"] = len(setting.seeds)
        shown = [name for name in MEASURES if conditioned or name != "conditional_bits"]
        for name in sorted(shown, key=lambda name: name not in CRITERIA):
            found = member.estimate(name) if name in member.test else UNKNOWN
            columns |= estimate_columns(column_on_test(name), found * scale(name, units))
        columns |= {f"dev_{n}": member.dev.get(n, nan) * scale(n, units) for n in shown}
        if conditioned:
            columns["baseline"] = setting.baseline and names.representation[setting.baseline]
        if coded:
            columns["codelength_bits"] = member.codelength
            columns["compression"] = member.test.get("compression", nan)
        for task in CONTROLS:
            runs = setting.runs.get(task, {})
            tests = [scores_of(runs[seed], "test") for seed in setting.seeds if runs]
            columns[f"{task}_acc"] = _mean([test.accuracy for test in tests])
            columns[f"{task}_loss"] = _mean([test.loss for test in tests]) * per_nat(units)
        columns["loss_unit"] = units
        columns |= form_columns(setting)
        columns["seed_list"] = " ".join(map(str, setting.seeds))
        return columns | label_columns(setting, names) | _detail_columns(fit)

    return frame(map(row, members), ("id", "lang", "unit", "seeds", *CRITERIA))


def form_columns(setting: Setting) -> Row:
    """Test accuracy on forms seen and unseen in training, beside what needs no vectors."""
    test = setting.summary.test
    scores = [scores_of(setting.runs["probing"][seed], "test") for seed in setting.seeds]
    columns = _form_columns(scores if test.lookup_accuracy is not None else [])
    columns["majority_acc"] = test.majority_accuracy
    columns["lookup_acc"] = nan if test.lookup_accuracy is None else test.lookup_accuracy
    return columns


def correlations_table(groups: Iterable[Group], names: Names) -> pd.DataFrame:
    rows = (
        _group_row(group, names, x=x, y=y, **asdict(agreement.between(group, x, y)))
        for group in groups
        if group.first.unit
        for x, y in agreement.TABLE_1
    )
    return frame(rows, CORRELATION_COLUMNS)


def agreement_table(groups: Iterable[Group], names: Names) -> pd.DataFrame:
    """Every pair of measures. Where x is y, rho is between two halves of the seeds."""
    rows = []
    for group in groups:
        present = [name for name in RANKINGS if group.having(name)]
        found = {(x, y): agreement.between(group, x, y) for x, y in combinations(present, 2)}
        found |= {(x, x): agreement.between_seed_halves(group, x) for x in present if x in MEASURES}
        rows += [_group_row(group, names, x=x, y=y, **asdict(c)) for (x, y), c in found.items()]
    return frame(rows, CORRELATION_COLUMNS)


def id_lists_table(groups: Iterable[Group], names: Names) -> pd.DataFrame:
    rows = []
    for group in groups:
        for x, y in agreement.TABLE_1:
            values = [[member.test[name] for member in group.having(x, y)] for name in (x, y)]
            if len(values[0]) >= 3 and not isnan(rho := agreement.spearman(*values)):
                figure, least, most = agreement.id_list_correlation(*values)
                found = {"id_list_rho": figure, "shuffled_min": least, "shuffled_max": most}
                rows.append(_group_row(group, names, x=x, y=y, **found, rho=rho, n=len(values[0])))
    return frame(rows)


def missing_table(gaps: Iterable[Gap], names: Names) -> pd.DataFrame:
    return frame(
        group_columns(gap.setting)
        | {"probe": recipe_name(gap.setting.fit)}
        | {"task": gap.task, "seed": gap.seed, "reason": gap.reason}
        | label_columns(gap.setting, names)
        for gap in gaps
    )


def _group_row(group: Group, names: Names, **columns: object) -> Row:
    return group_columns(group.first) | columns | label_columns(group.first, names)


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


def _detail_columns(fit: Fit) -> Row:
    """The rest of the recipe, so that no two different rows look alike."""
    data, vectors = fit.data, fit.representation
    return {
        **{"data_digest": data.digest, "split_seed": data.split_seed},
        **{"revision": vectors.revision, "encoder_width": vectors.width},
        **{"pooling": vectors.pooling, "untrained_seed": vectors.untrained_seed},
        **{"patience": fit.patience, "batch_size": fit.batch_size},
        **{
            f"{name}_{field}": getattr(part, field)
            for name, part in (("probe", fit.probe), ("optimizer", fit.optimizer))
            for field in ("target", "options", "source")
        },
    }
