"""A scan's answer in plain sentences."""

from collections.abc import Iterator, Mapping, Sequence

from probing.core.measures import MEASURES
from probing.findings.erasures import UNTOUCHED, cost_sentence
from probing.findings.intervals import SIGNIFICANT, Estimate
from probing.findings.names import recipe_name
from probing.findings.text import count, joined, layer_runs, number, with_interval
from probing.grouping import group_by
from probing.report.notes import encoder_in_words
from probing.scanning.findings import Findings, LayerScores
from probing.scanning.tables import weighed_most
from probing.scanning.transfer import RANKING

VERDICTS = {
    "holds": "it holds",
    "fails": "it fails",
    "shifted": "the ranking holds, but the threshold has shifted",
    "inverts": "the direction inverts",
    "unclear": "it is unclear whether it holds",
}
MOSTLY = 0.75  # a baseline with this share of the score explains most of it


def sentences(found: Findings) -> list[str]:
    lines = [
        _verdict(found),
        _where(found),
        *_measurement(found),
        *(
            f"On the rows of {name}: {scores(own.estimates, (found.score, 'auroc'))}."
            for name, own in found.by_set.items()
        ),
        *_attention(found),
        *_erasure(found),
        *_baselines(found),
        *_transfer(found),
    ]
    return [*lines, f"Scores are {found.design.description}. Brackets are 95% intervals."]


def method(found: Findings) -> str:
    fit = found.best.fit
    models = [
        encoder_in_words(
            own[0].fit.representation.without_layer(),
            [key for layer in own if isinstance(key := layer.key, int)],
        )
        for model, own in group_by(found.layers, lambda layer: layer.model).items()
        if model
    ]
    source = "; ".join(models) or f"{count(len(found.layers), 'layer')} of given vectors"
    if erased := fit.representation.erased:
        source += f". On each training set, {erased} was erased by LEACE"
    return (
        f"We probed {len(found.rows.kept):,} labelled rows with probe-select. Representations: "
        f"{source}. The probe was {recipe_name(fit)}"
        f"{', on inputs standardised by train' * fit.standardize}. Scores are "
        f"{found.design.description}. Information is the loss of the training prior minus the "
        f"probe's. The p-value compares the best held-out information, over all layers and "
        f"strengths, with that of {found.shuffles} shuffles of the labels that respect the groups. "
        "The 95% intervals are a jackknife over blocks of groups, and do not cover another "
        "training set."
    )


def place(layer: LayerScores, found: Findings) -> str:
    several = len({each.model for each in found.layers}) > 1
    name = f"layer {layer.key}" if str(layer.key).isdigit() else str(layer.key)
    return f"{name} of {layer.model}" if several else name


def scores(estimates: Mapping[str, Estimate], names: Sequence[str]) -> str:
    return ", ".join(
        f"{MEASURES[name].title} {with_interval(estimates[name])}"
        + " nats" * (name == "information")
        for name in names
        if name in estimates
    )


def _verdict(found: Findings) -> str:
    source = found.best.model or "these vectors"
    if erased := found.best.fit.representation.erased:
        source += f", with {erased} erased"
    rivals = round(found.p_value * (found.shuffles + 1)) - 1
    shuffles = f"{rivals or 'none'} of {found.shuffles} shuffles of the labels"
    test = f"p = {found.p_value:.2g}: {shuffles} did as well"
    if found.decodable:
        return f"The label is decodable from {source} ({test})."
    if found.p_value <= SIGNIFICANT:
        test += "; but the probe is not clearly better than the prior"
    return f"The label is not shown to be decodable from {source} ({test})."


def _where(found: Findings) -> str:
    f1 = ("micro_f1", "macro_f1") * ("micro_f1" in found.test.estimates)
    shown = scores(found.test.estimates, ("acc", *f1, "auroc", "r2", "mae", "information"))
    if without := found.best.fit.data.f1_without:
        shown += f" (F1 leaves out {joined(without)})"
    if len(found.layers) == 1:
        return f"The probe has {shown}."
    if not found.decodable:
        return f"At the layer that looks best, {place(found.best, found)}, the probe has {shown}."
    close = found.ties(found.layers)
    several = len({each.model for each in found.layers}) > 1
    rest = "; ".join(
        layer_runs([each.key for each in own]) + f" of {model}" * several
        for model, own in group_by(close, lambda each: each.model).items()
    )
    others = f"Not clearly worse: {rest}." if close else "Every other layer is clearly worse."
    return f"It is clearest at {place(found.best, found)}: {shown}. {others}"


def _measurement(found: Findings) -> Iterator[str]:
    if distinct := found.rows.whole_numbers:
        lowest, highest = found.rows.labels.min(), found.rows.labels.max()
        yield (
            f"The labels are {distinct:,} different whole numbers from {lowest:.0f} to "
            f"{highest:.0f}, so they were read as a measurement. If they name classes, use the "
            "objective classes."
        )


def _attention(found: Findings) -> Iterator[str]:
    if found.attention and found.decodable:
        rows = len(found.attention)
        tokens = ", ".join(f"{token!r} ({n / rows:.0%})" for token, n in weighed_most(found, 5))
        yield f"The tokens that it most often weighs most: {tokens}."


def _erasure(found: Findings) -> Iterator[str]:
    if erased := found.best.fit.representation.erased:
        before = scores(found.unerased[UNTOUCHED].test.estimates, (found.score, "information"))
        gaps = {name: found.lead(rival.test) for name, rival in found.unerased.items()}
        yield f"Untouched, the vectors give {before}. {cost_sentence(str(erased), gaps, 'nats')}"


def _baselines(found: Findings) -> Iterator[str]:
    name, ours = found.score, found.test.estimates["information"].value
    listed = ", ".join(f"{b} {number(j.estimates[name].value)}" for b, j in found.baselines.items())
    yield f"Baselines ({MEASURES[name].title}): {listed}."
    if not found.decodable:
        return
    tied = [b for b, judged in found.baselines.items() if not found.lead(judged).low > 0]
    near = [
        b
        for b, judged in found.baselines.items()
        if b not in tied and judged.estimates["information"].value > MOSTLY * ours
    ]
    if tied:
        yield f"It is not clearly better than: {', '.join(tied)}. That alone may explain the score."
    if near:
        yield f"Most of its information is also in: {', '.join(near)}."
    if not (tied or near):
        yield "It holds clearly more information than each of them."


def _transfer(found: Findings) -> Iterator[str]:
    for name, each in found.transfer.items():
        there = each.judged.estimates
        shown = scores(
            there, ("acc", "micro_f1", "auroc", "recall_at_1pct_fpr", "r2", "correlation")
        )
        shown = shown.replace("recall at", f"recall of {found.rows.classes[-1]!r} at")
        verdict = VERDICTS[each.verdict]
        if "r2" in there:
            verdict = verdict.replace("threshold", "offset or scale")
        ranking = next((n for n in RANKING if n in there and n in found.test.estimates), None)
        if (
            each.verdict == "holds"
            and ranking
            and there[ranking].high < found.test.estimates[ranking].low
        ):
            verdict += ", but more weakly"
        yield f"On {name}, {verdict}: {shown}."
