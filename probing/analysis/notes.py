"""What a reader is told beside the numbers, though nothing is wrong: notes, and the methods."""

from collections.abc import Iterable, Sequence

from probing.analysis.names import Names, budget_name, shape_name
from probing.analysis.tables import still_improving
from probing.analysis.text import count, values
from probing.grouping import group_by
from probing.solvers import SOLVERS, is_stepped
from probing.spec import Fit, Result


def model_labelled(names: Names) -> list[str]:
    by_labeller = group_by((data for data in names.data if data.labeller), lambda d: d.labeller)
    return [
        f"{', '.join(sorted(names.data[data] for data in found))}: model-labelled by {labeller}."
        for labeller, found in sorted(by_labeller.items())
    ]


def cut_short(results: Sequence[Result]) -> list[str]:
    if not (improving := group_by(filter(still_improving, results), lambda r: r.fit.task)):
        return []
    tasks = ", ".join(f"{len(found):,} {task}" for task, found in sorted(improving.items()))
    return [
        f"Still improving at the step budget: {sum(map(len, improving.values())):,} of "
        f"{count(len(results), 'fit')} ({tasks}). Their scores reflect the budget as well as "
        "the probe; stopping.max_steps=null lifts it. See still_improving in fits.csv."
    ]


def methods(results: Sequence[Result], names: Names, units: str) -> str:
    """A paragraph for a paper's methods section."""
    fits = [result.fit for result in results]
    corpora = [
        f"{names.data[data]}, {len(summary.classes)} "
        + ("labels, " if summary.test.majority_accuracy is not None else "numeric column(s), ")
        + " / ".join(f"{sum(s.label_counts):,}" for s in (summary.train, summary.dev, summary.test))
        + f" train / dev / test examples, digest {data.digest[:8]}"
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
            f"layer {values(layers)}" if layers else "",
            pooling and f"{pooling} pooling",
        ]
        encoders.append(", ".join(filter(None, [encoder, *details])))
    versions = group_by({item for r in results for item in r.provenance.items()}, lambda i: i[0])
    software = "; ".join(
        f"{name} {values(value for _, value in found)}" for name, found in sorted(versions.items())
    )
    draws = {(fit.unit, fit.task_seed) for fit in fits if fit.unit}
    controls = values(f"per {unit} from seed {seed}" for unit, seed in draws)
    scaled = [shape_name(fit.probe) for fit in fits if fit.standardize]
    sentences = [
        f"We trained {count(len(fits), 'probe')} with probe-select, which implements Zhu and "
        f"Rudzicz (2020). Data: {'; '.join(corpora)}.",
        encoders and f"Representations: {'; '.join(encoders)}.",
        *(
            _stepped(own) if is_stepped(own[0]) else _solved(solver, own)
            for solver, own in group_by(fits, lambda fit: fit.probe.solver).items()
        ),
        scaled and f"Inputs were standardised on train for {_listed(scaled)}.",
        controls and f"Controls were drawn {controls}.",
        f"Scores are means over seeds, and losses are in {units} per example. Information is the "
        "loss of the training prior minus the probe's. The probe with the lowest dev loss was "
        "chosen, and is reported on test. The 95% intervals combine a jackknife over blocks of "
        "test examples with the variation between seeds, and between draws of the controls if "
        "there are several.",
        software and f"Run with: {software}.",
    ]
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str) and sentence)


def _stepped(fits: Sequence[Fit]) -> str:
    return (
        f"Probes (hidden layers x width: {_listed(shape_name(fit.probe) for fit in fits)}) were "
        f"trained for at most {_listed(budget_name(fit.max_steps) for fit in fits)} by "
        f"{values(fit.optimizer.target for fit in fits)} at learning rate "
        f"{values(fit.optimizer.lr for fit in fits)} and weight decay "
        f"{values(fit.optimizer.weight_decay for fit in fits)}, in batches of "
        f"{values(fit.batch_size for fit in fits)}, from seeds {values(f.seed for f in fits)}. "
        "An epoch that did not improve the dev loss halved the rate, and "
        f"{values(fit.patience for fit in fits)} such epochs in a row, or the step budget, ended "
        "a fit. The weights with the best dev loss were scored."
    )


def _solved(solver: str, fits: Sequence[Fit]) -> str:
    name = SOLVERS[solver].strength
    path = f", with {name} of {values(fit.probe.strength for fit in fits)}" if name else ""
    return f"Linear probes ({solver}) were solved to convergence{path}."


def _listed(names: Iterable[str]) -> str:
    return " / ".join(dict.fromkeys(names))
