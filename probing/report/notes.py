"""What a reader is told beside the numbers, though nothing is wrong: notes, and the methods."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from probing.core.objectives import OBJECTIVES
from probing.core.records import Result
from probing.core.solvers import SOLVERS, is_stepped
from probing.core.spec import Data, Fit, Representation
from probing.findings.models import place
from probing.findings.names import (
    FILE,
    Names,
    budget_name,
    further_fields,
    is_callers,
    pooling_name,
    shape_name,
)
from probing.findings.text import count, joined, layer_runs, values
from probing.grouping import group_by

_OF_DATA = "corpus", FILE  # entries of the provenance that name no software
_CROSS_VALIDATED = (
    "Under cross-validation, the layer and strength for each tested fold were chosen by "
    "cross-validation on its training rows alone."
)
_OF_PAIRS = (
    "Each text was read less the mean of its pair, and shuffles swapped the labels within pairs. "
    "Pair accuracy is the share of pairs whose good text scores highest, with a tie shared out. "
    "The model's answer, where it has one, is the text with the highest summed log probability, or "
    "for a masked model the highest pseudo-log-likelihood (Salazar et al. 2020)."
)
_TESTED = (
    "The p-value is that of a permutation test that respects the groups and allows for the choice "
    "of layer."
)


def model_labelled(names: Names, data: Collection[Data] | None = None) -> str:
    """Say which of `data` (by default, all) a model has labelled, if any."""
    shown = dict.fromkeys(names.data if data is None else data)
    if not (own := [each for each in shown if each.labeller]):
        return ""
    which = "The data are" if len(own) == len(shown) else "Some of the data are"
    return f"{which} model-labelled by {joined(each.labeller for each in own)}."


def cut_short(results: Sequence[Result]) -> list[str]:
    if not (improving := group_by((r for r in results if r.still_improving), lambda r: r.fit.task)):
        return []
    unlimited = "max_steps=None" if is_callers(results[0].fit.data) else "stopping.max_steps=null"
    tasks = ", ".join(f"{len(found):,} {task}" for task, found in sorted(improving.items()))
    return [
        f"Still improving at the step budget: {sum(map(len, improving.values())):,} of "
        f"{count(len(results), 'fit')} ({tasks}). Their scores reflect the budget as well as "
        f"the probe; {unlimited} lifts it. See still_improving in fits.csv."
    ]


def methods(results: Sequence[Result], names: Names, units: str) -> str:
    """Write a paragraph for a paper's methods section."""
    fits = [result.fit for result in results]
    corpora = [_corpus(own, names) for own in group_by(results, lambda r: r.fit.data).values()]
    encoders, software = _encoders(fits, names), _software(results)
    draws = {(fit.unit, fit.task_seed) for fit in fits if fit.unit}
    controls = values(f"per {unit} from seed {seed}" for unit, seed in draws)
    erased = [each.name for fit in fits if (each := fit.representation.erased)]
    sentences = [
        f"We trained {count(len(fits), 'probe')} with probe-select, which implements Zhu and "
        f"Rudzicz (2020). Data: {', '.join(corpora)}.",
        encoders and f"Representations: {encoders}.",
        *(
            _stepped([each.fit for each in own]) if is_stepped(own[0].fit) else _solved(solver, own)
            for solver, own in group_by(results, lambda result: result.fit.probe.solver).items()
        ),
        _scaling(fits),
        controls and f"Controls were drawn {controls}.",
        f"Scores are means over seeds, and losses are in {units} per example. Information is the "
        f"loss of the training prior minus the probe's. The probe with the lowest {names.dev_loss} "
        "was chosen, and is reported on test. The 95% intervals combine a jackknife over blocks "
        "of test examples with the variation between seeds, and between draws of the controls if "
        "there are several.",
        any(fit.data.contrast for fit in fits) and _OF_PAIRS,
        any(fit.data.folds for fit in fits) and _CROSS_VALIDATED,
        any(result.test and result.test.p_value for result in results) and _TESTED,
        erased and f"On each training set, {joined(erased)} was erased by LEACE.",
        software and f"Run with: {software}.",
    ]
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str) and sentence)


def without_probes(results: Sequence[Result], names: Names) -> str:
    """Name the models and the software of maps, or of changes to a model, which pool nothing."""
    fits, pooled = [result.fit for result in results], any(result.mapped for result in results)
    models = (
        ""
        if fits[0].data.corpus == "arrays"
        else f"Read: {_encoders(fits, names, pooled=pooled)}. "
    )
    return f"{models}Run with: {_software(results)}."


def _encoders(fits: Sequence[Fit], names: Names, *, pooled: bool = True) -> str:
    layers = {f.representation: place(f.data, f.representation).layer for f in fits}
    models = group_by(layers, lambda vectors: replace(names.model_of[vectors], position=None))
    return "; ".join(
        encoder_in_words(
            model if pooled else replace(model, pooling="", skips_first=False),
            [layer for vectors in own if (layer := layers[vectors]) is not None],
        )
        for model, own in models.items()
        if model.encoder
    )


def _software(results: Sequence[Result]) -> str:
    used = {item for r in results for item in r.provenance.items() if item[0] not in _OF_DATA}
    versions = group_by(used, lambda item: item[0])
    return "; ".join(
        f"{name} {values(value for _, value in found)}" for name, found in sorted(versions.items())
    )


def _corpus(results: Sequence[Result], names: Names) -> str:
    """Describe the data set of these results: its origin, its sizes and its split."""
    data, summary = results[0].fit.data, results[0].summary
    splits = {"train": summary.train, "dev": summary.dev, "test": summary.test}
    if data.folds:
        del splits["dev"]
    if data.tests_folds:
        splits = {"cross-validated": summary.test}
    origin = next(filter(None, (result.provenance.get("corpus") for result in results)), "")
    if not origin and data.corpus == "ud":
        origin = "a treebank whose release and cut these results do not record"
    output = OBJECTIVES[data.objective].output
    details = [
        origin,
        output and count(len(summary.classes), output),
        " / ".join(f"{sum(split.label_counts):,}" for split in splits.values())
        + f" {' / '.join(splits)} examples in "
        + " / ".join(f"{split.sentences:,}" for split in splits.values())
        + (" groups" if data.corpus in ("table", "arrays") else " sentences"),
        f"{data.folds} folds" if data.folds else "",
        "" if data.split_seed is None else f"split at random with seed {data.split_seed}",
        f"F1 without {joined(data.f1_without)}" if data.f1_without else "",
        data.labeller and f"model-labelled by {data.labeller}",
        f"digest {data.digest[:8]}",
    ]
    return f"{names.title[data]} ({'; '.join(filter(None, details))})"


def encoder_in_words(model: Representation, layers: Sequence[int]) -> str:
    spelt_out = (
        *("encoder", "revision", "revision_name", "width", "pooling", "untrained_seed"),
        *("bos", "skips_first", "mix"),
    )
    revision = model.revision[:12]
    if model.revision_name:
        revision = f"{model.revision_name} (commit {revision})"
    details = [
        revision and f"revision {revision}",
        "" if model.untrained_seed is None else f"random weights from seed {model.untrained_seed}",
        layer_runs(sorted(set(layers))) if layers else "",
        f"a learned mix of {len(model.mix)} layers" if model.mix else "",
        pooling_name(model.pooling),
        "after a start token" if model.bos else "",
        "first position left out" if model.skips_first else "",
        *further_fields(model, but=spelt_out),
    ]
    return ", ".join(filter(None, [model.encoder, *details]))


def _scaling(fits: Sequence[Fit]) -> str:
    """Say how the inputs were scaled, and for which probes if that differs among them."""

    def how(fit: Fit) -> str:
        if not fit.standardize:
            return "not standardised"
        return "standardised on train" if fit.centred else "scaled on train but not centred"

    ways = group_by(fits, how)
    if len(ways) == 1:
        return f"Inputs were {how(fits[0])}."
    parts = (f"{way} for {_listed(shape_name(f.probe) for f in own)}" for way, own in ways.items())
    return f"Inputs were {'; '.join(parts)}."


def _stepped(fits: Sequence[Fit]) -> str:
    bound = ""
    if gains := [fit.least_gain for fit in fits if fit.least_gain]:
        bound = f"With no budget, so did as many epochs that gained under {values(gains)} in all. "
    return (
        f"Probes (hidden layers x width: {_listed(shape_name(fit.probe) for fit in fits)}) were "
        f"trained for at most {_listed(budget_name(fit.max_steps) for fit in fits)} by "
        f"{values(fit.optimizer.target for fit in fits)} at learning rate "
        f"{values(fit.optimizer.lr for fit in fits)} and weight decay "
        f"{values(fit.optimizer.weight_decay for fit in fits)}, in batches of "
        f"{values(fit.batch_size for fit in fits)}, from seeds {values(f.seed for f in fits)}. "
        "An epoch that did not improve the dev loss halved the rate, and "
        f"{values(fit.patience for fit in fits)} such epochs in a row, or the step budget, ended "
        f"a fit. {bound}The weights with the best dev loss were scored."
    )


def _solved(solver: str, results: Sequence[Result]) -> str:
    name, probes = SOLVERS[solver].strength, [result.fit.probe for result in results]
    strengths = [each for probe in probes for each in probe.path or [probe.strength]]
    path = f", with {name} of {values(strengths)}" if name else ""
    unconverged = sum(result.stop == "unconverged" for result in results)
    exception = f", except for {count(unconverged, 'fit')} that ran out of steps"
    said = f"Linear probes ({solver}) were solved to convergence{path}"
    said += f"{exception if unconverged else ''}."
    if windows := [window for probe in probes for window in probe.windows]:
        said += (
            " They were trained on tokens, each with its text's label. A text's score combined its "
            "tokens' scores by their mean, their maximum or their highest rolling mean "
            f"({_listed(str(window or 'all') for window in windows)} tokens in a row). That rule "
            "was chosen with the strength, and calibrated on the rows that chose (Platt 1999)."
        )
    return said


def _listed(names: Iterable[str]) -> str:
    return " / ".join(dict.fromkeys(names))
