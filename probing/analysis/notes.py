"""What a reader must be told beside the numbers: warnings, and the methods."""

from collections.abc import Iterable, Sequence
from typing import Any

from probing.analysis.names import Names, budget_name, recipe_name, shape_name
from probing.analysis.settings import Gap, group_by
from probing.analysis.tables import still_improving
from probing.analysis.text import count
from probing.spec import Result

NAMED = 5  # how many cases a warning spells out


def model_labelled(names: Names) -> list[str]:
    by_labeller = group_by((data for data in names.data if data.labeller), lambda d: d.labeller)
    return [
        f"{', '.join(sorted(names.data[data] for data in found))}: model-labelled by {labeller}."
        for labeller, found in sorted(by_labeller.items())
    ]


def warnings(results: Sequence[Result], gaps: Sequence[Gap], names: Names) -> list[str]:
    lines = _incomplete(gaps, names)
    if diverged := [result.fit for result in results if result.stop == "diverged"]:
        cases = _some(f"{names.data[fit.data]}, {recipe_name(fit)}" for fit in diverged)
        lines.append(f"{count(len(diverged), 'fit')} diverged and gave no scores: {cases}.")
    if improving := group_by(filter(still_improving, results), lambda result: result.fit.task):
        tasks = ", ".join(f"{len(found):,} {task}" for task, found in sorted(improving.items()))
        lines.append(
            f"Still improving at the step budget: {sum(map(len, improving.values())):,} of "
            f"{count(len(results), 'fit')} ({tasks}). Their scores reflect the budget as well as "
            "the probe; stopping.max_steps=null lifts it. See still_improving in fits.csv."
        )
    for data, summary in names.summaries.items():
        counts = zip(summary.train.label_counts, summary.test.label_counts, strict=True)
        if new := [c for c, (a, b) in zip(summary.classes, counts, strict=True) if b and not a]:
            lines.append(f"{names.data[data]}: labels in test but not in training: {_some(new)}.")
    return lines


def methods(results: Sequence[Result], names: Names, units: str) -> str:
    """A paragraph for a paper's methods section."""
    fits = [result.fit for result in results]
    corpora = [
        f"{names.data[data]}, {len(summary.classes)} labels, "
        + " / ".join(f"{sum(s.label_counts):,}" for s in (summary.train, summary.dev, summary.test))
        + f" train / dev / test words, digest {data.digest[:8]}"
        + (f", split at random with seed {data.split_seed}" if data.split_seed is not None else "")
        + (f", model-labelled by {data.labeller}" if data.labeller else "")
        for data, summary in names.summaries.items()
    ]
    encoders = []
    representations = dict.fromkeys(f.representation for f in fits if f.representation.encoder)
    for (encoder, revision, pooling, untrained), found in group_by(
        representations, lambda r: (r.encoder, r.revision, r.pooling, r.untrained_seed)
    ).items():
        layers = [vectors.layer for vectors in found if vectors.layer is not None]
        details = [
            revision and f"revision {revision[:12]}",
            "" if untrained is None else f"random weights from seed {untrained}",
            f"layer {_values(layers)}" if layers else "",
            pooling and f"{pooling} pooling",
        ]
        encoders.append(", ".join(filter(None, [encoder, *details])))
    versions = group_by({item for r in results for item in r.provenance.items()}, lambda i: i[0])
    software = "; ".join(
        f"{name} {_values(value for _, value in found)}" for name, found in sorted(versions.items())
    )
    draws = {(fit.unit, fit.task_seed) for fit in fits if fit.unit}
    controls = _values(f"per {unit} from seed {seed}" for unit, seed in draws)
    sentences = [
        f"We trained {count(len(fits), 'probe')} with probe-select, which implements Zhu and "
        f"Rudzicz (2020). Data: {'; '.join(corpora)}.",
        encoders and f"Representations: {'; '.join(encoders)}.",
        f"Probes (hidden layers x width: {_listed(shape_name(fit.probe) for fit in fits)}) were "
        f"trained for at most {_listed(budget_name(fit.max_steps) for fit in fits)} by "
        f"{_values(fit.optimizer.target for fit in fits)} at learning rate "
        f"{_values(fit.optimizer.lr for fit in fits)} and weight decay "
        f"{_values(fit.optimizer.weight_decay for fit in fits)}, in batches of "
        f"{_values(fit.batch_size for fit in fits)}, from seeds {_values(f.seed for f in fits)}.",
        "An epoch that did not improve the dev loss halved the rate, and "
        f"{_values(fit.patience for fit in fits)} such epochs in a row, or the step budget, ended "
        "a fit. The weights with the best dev loss were scored.",
        controls and f"Controls were drawn {controls}.",
        f"Scores are means over seeds, and losses are in {units} per word. Every choice was made "
        "on dev and is reported on test. The 95% intervals combine a jackknife over blocks of "
        "test sentences with the variation between seeds.",
        software and f"Run with: {software}.",
    ]
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str) and sentence)


def _incomplete(gaps: Sequence[Gap], names: Names) -> list[str]:
    lines = []
    by_setting = group_by(gaps, lambda gap: gap.setting)
    for setting, found in list(by_setting.items())[:NAMED]:
        seeds = {t: _values(g.seed for g in of) for t, of in group_by(found, _task).items()}
        lacks = "; ".join(
            f"{' and '.join(tasks)} for seed {which}"
            for which, tasks in group_by(seeds, seeds.__getitem__).items()
        )
        lines.append(
            f"Incomplete: {names.group(setting)}, {recipe_name(setting.fit)} lacks {lacks}."
        )
    if len(by_setting) > NAMED:
        lines.append(f"{len(by_setting):,} settings are incomplete in all; missing.csv lists them.")
    if by_setting:
        lines.append("A setting's criteria use only the seeds that have all three tasks.")
    return lines


def _task(gap: Gap) -> str:
    return gap.task if gap.reason == "not run" else f"{gap.task} (diverged)"


def _values(values: Iterable[Any]) -> str:
    return ", ".join(map(str, sorted(set(values))))


def _listed(names: Iterable[str]) -> str:
    return " / ".join(dict.fromkeys(names))


def _some(cases: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(cases))
    more = f"; and {len(distinct) - NAMED:,} more" if len(distinct) > NAMED else ""
    return "; ".join(distinct[:NAMED]) + more
