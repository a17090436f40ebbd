"""The answer in sentences: the same in the terminal, on the page and in W&B."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from probing.core.measures import MEASURES, per_nat
from probing.findings.erasures import cost_sentence
from probing.findings.findings import Findings, source_of
from probing.findings.groups import conditioned, shortest_codes
from probing.findings.intervals import Estimate
from probing.findings.measured import Measured
from probing.findings.names import is_callers, label_name
from probing.findings.scans import EMBEDDINGS
from probing.findings.standings import ONE_TOKEN, Standing, answering, by_data, layer_of, trained
from probing.findings.text import (
    capital,
    joined,
    number,
    some,
    span,
    with_interval,
)
from probing.grouping import group_by
from probing.report import model_answer, scan_sentences
from probing.report.choices import best_layer, best_probe
from probing.report.overview import row_name
from probing.report.paper.equations import true_information, truth_of
from probing.report.sections.accounts import accounts
from probing.report.verdict import are_readings, compares_models, opening

NO_ANSWER = "No probing fit has scores, so nothing can be said of the labels."
INCOMPLETE = "Incomplete sweep: some results are missing. See the warnings."
FEW_TO_LIST = 12  # groups
SPELT_OUT = 2  # of more data sets than this, the table alone gives layers and rivals


def sentences(findings: Findings) -> list[str]:
    """Return the verdict first; then how much, where, beyond what, and by which probe."""
    if not (rows := trained(findings.standings)):
        return [*_used(findings), *_further(findings)] or [NO_ANSWER]
    if findings.has_own_lead or findings.suite:
        return list(_used(findings))
    if findings.sources:
        return [
            *_used(findings),
            *best_probe(trained(findings.on_own_data.standings), findings.on_own_data),
        ]
    rivals = list(by_data(findings.standings).values())
    scanned = [row for row in map(answering, rivals) if row.scanned and row.scanned.baselines]
    # A scan asks about its erased vectors, even if the untouched ones do better.
    erased = {row.data for row in scanned if row.model.erased}
    rows = [row for row in rows if row.model.erased or row.data not in erased]
    # On one data set, the best model has the headline, and each model's best layer is told.
    headline, tops = rows, [answering(own) for own in rivals]
    if len(rivals) == 1:
        headline, tops = [answering(rows)], rows
    scores = _amount(headline, findings), _beyond(headline, findings), _layer_0(headline, findings)
    found = [" ".join(filter(None, scores)), *_by_group(headline, findings)]
    if len(scanned) == 1:
        found += model_answer.sentences(scanned[0])
    layered = [row for row in tops if len(row.curve) > 1]
    by_reading = len(rivals) == 1 and are_readings(rows)
    if by_reading:
        found.append(model_answer.readings(rows))
        layered = [row for row in layered if row is headline[0]]
    if len(layered) > SPELT_OUT:
        layered = layered[:1] if len(rivals) == 1 else []
    if layered:
        found.append(" ".join(best_layer(row, findings) for row in layered))
    if len(contested := [own for own in rivals if len(own) > 1]) <= SPELT_OUT:
        found += [line for own in contested for line in _against(own, findings, by_reading)]
    found += _erased(findings)
    for row in scanned if len(scanned) <= SPELT_OUT else ():
        lead = f"{row_name(row, findings)}: " if len(scanned) > 1 else ""
        own = [*(model_answer.sentences(row) if lead else ()), *scan_sentences.sentences(row)]
        found += [lead + line for line in own]
    return [
        *_used(findings),  # where a model was changed, that was the question
        opening(rows, headline, findings),
        *found,
        *_further(findings),
        *best_probe(rows, findings),
        *dict.fromkeys(scan_sentences.design(row.best) for row in scanned),
    ]


def flag(findings: Findings) -> str:
    """Return the notice that a sweep is incomplete, which a reader must see before the answer."""
    return INCOMPLETE if findings.unfinished else ""


def _by_group(headline: Sequence[Standing], findings: Findings) -> Iterator[str]:
    """Give each group's own score where there are few, since an interval then says little."""
    best, scale = headline[0].best, per_nat(findings.units)
    scores = best.test_scores("probing")[0]
    if headline[1:] or not 1 < best.evidence.groups == len(scores.words) <= FEW_TO_LIST:
        return
    table = findings.predictions.get(best.setting.any_result.fit.key)
    if scores.hits and table is not None and "group" in table:
        right = (table.label == table.prediction).groupby(table.group.map(str), sort=False).mean()
        yield f"Accuracy by group: {', '.join(f'{n} {number(v, 2)}' for n, v in right.items())}."
    elif sum(scores.words) > len(scores.words) and scores.prior_sums:
        gains = np.subtract(scores.prior_sums, scores.loss_sums) * scale
        values = np.sort(np.divide(scores.hits or gains, scores.words))
        score = "Accuracy" if scores.hits else "Information"
        yield f"{score} by group: {', '.join(number(value, 2) for value in values)}."


def _amount(rows: Sequence[Standing], findings: Findings) -> str:
    names, units = findings.names, findings.units

    def shown(name: str, own: Sequence[Standing]) -> str:
        return _told([row.best.shown(name, units) for row in own])

    scores = ", ".join(
        f"{MEASURES[name].title} is {shown(name, own)}"
        for name, own in group_by(rows, lambda row: row.score).items()
    )
    only = rows[0].best if len(rows) == 1 else None
    if only and len(only.setting.summary.classes) == 2 and "auroc" in only.test:
        scores += f", AUROC is {shown('auroc', rows)}"
    about = [] if is_callers(rows[0].data) else [names.title[rows[0].data]]
    if compares_models(findings):
        about.append(names.model[rows[0].model])
    lead = f"{', '.join(about)}: on test" if about and len(rows) == 1 else "On test"
    return f"{lead}, {scores} and information is {shown('information', rows)} {units}."


def _beyond(rows: Sequence[Standing], findings: Findings) -> str:
    """Say how the score compares with the strongest baseline that needs no vectors."""
    if not (rows := [row for row in rows if row.baselines and row.rivals == row.baselines]):
        return ""
    rival = {row: max(row.baselines.items(), key=lambda item: item[1]) for row in rows}

    def relation(row: Standing) -> str:
        found, level = row.best.estimate(row.score), rival[row][1]
        return (
            "clearly above"
            if found.low > level
            else "clearly below"
            if found.high < level
            else "not clearly above"
        )

    by_relation, said = group_by(rows, relation), []
    if len(by_relation) > 1:
        by_relation.pop("clearly above", None)
    for word, told in by_relation.items():
        baseline = (
            f"the {joined(rival[row][0] for row in told)} ({span(rival[r][1] for r in told)})"
        )
        score = capital(joined(MEASURES[row.score].title for row in told))
        which = (
            f" for {some(row_name(row, findings) for row in told)}" if len(told) < len(rows) else ""
        )
        said.append(f"{score} is {word} {baseline}{which}.")
    return " ".join(said)


def _layer_0(rows: Sequence[Standing], findings: Findings) -> str:
    """Say what layer 0, and so the tokens' identities, gives. Only for a single model."""
    row, *others = rows
    if others or layer_of(lowest := row.curve[0]) != 0 or lowest is row.peak:
        return ""
    if EMBEDDINGS in row.rivals or (row.data.corpus == "table" and row.model.pooling in ONE_TOKEN):
        return ""
    score = number(lowest.shown(row.score, findings.units).value)
    return f"Layer 0 alone gives {MEASURES[row.score].title} {score}."


def _against(rivals: Sequence[Standing], findings: Findings, by_reading: bool) -> Iterator[str]:
    """Compare the best model with the next, and each model with its own untrained twin."""
    names, scale, on = findings.names, per_nat(findings.units), findings.names.on(rivals[0].data)
    first, *others = [row for row in trained(rivals) if not row.model.erased] or rivals[:1]
    if others and not by_reading:
        gap, a, b = first.minus(others[0]), names.model[first.model], names.model[others[0].model]
        relation = "holds clearly more information than" if gap.low > 0 else "cannot be told from"
        if gap.high < 0:
            relation = f"has the lowest {names.dev_loss}, yet on test is clearly behind"
        as_listed = first.matched(others[0]) == [first.best, others[0].best]
        how = "At its best" if as_listed else "With the probe settings that both were given"
        yield (
            f"{how}, {a} {relation} {b}{on}: the difference is "
            f"{with_interval(gap * scale)} {findings.units}."
        )
    gains = [
        f"{with_interval(row.minus(twin) * scale)} {findings.units} to {names.model[row.model]}"
        for row in rivals
        for twin in rivals
        if twin.untrained and replace(twin.model, untrained_seed=None) == row.model
    ]
    if gains:
        yield f"Against random weights, training adds {joined(gains)}{on}."


def _used(findings: Findings) -> Iterator[str]:
    """Say whether the model uses the labels: in full for the first, and briefly for the next."""
    for at, each in enumerate(accounts(findings)[:SPELT_OUT]):
        yield from each.sentences[: 1 if at else None]


def _erased(findings: Findings) -> Iterator[str]:
    names, units = findings.names, findings.units
    for each in findings.erasures[:SPELT_OUT]:
        row = each.standing
        gaps = {name: gap * per_nat(units) for name, gap in each.differences().items()}
        where = names.on(row.data)
        if len(findings.erasures) > 1:
            where = f" from {names.model.get(row.model.untouched(), row.model.encoder)}{where}"
        yield cost_sentence(label_name(str(row.model.erased)) + where, gaps, units)


def _further(findings: Findings) -> Iterator[str]:
    """Report conditional probing, codelength, F1, mixes and known truth, where they were run."""
    names, peaks = findings.names, {source_of(row.best) for row in trained(findings.standings)}

    def at_best(members: list[Measured]) -> list[Measured]:
        return [member for member in members if source_of(member) in peaks] or members

    if own := at_best(conditioned(findings.groups)):
        beyond = joined(
            names.layers(m.fit.data, [m.setting.baseline]) for m in own if m.setting.baseline
        )
        bits = _told([member.shown("conditional_bits", "bits") for member in own])
        layers = joined(names.vectors(member.fit) for member in own)
        yield f"Beyond {beyond}, {layers} adds {bits} bits per example."
    if own := at_best(shortest_codes(findings.groups)):
        saved = span((member.bits_saved for member in own), 0)
        ratios = [member.test["compression"] for member in own if "compression" in member.test]
        ratio = f", a compression of {span(ratios, 2)}" if ratios else ""
        yield f"An online code of the training labels saves {saved} bits{ratio}."
    for row in [row for row in trained(findings.standings) if row.data.f1_without][:SPELT_OUT]:
        micro, macro = (with_interval(row.best.shown(n, "nats")) for n in ("micro_f1", "macro_f1"))
        of = f" for {row_name(row, findings)}" if len(findings.standings) > 1 else ""
        without = joined(row.data.f1_without)
        yield f"Without {without}, micro F1 is {micro} and macro F1 {macro}{of}."
    for row in [row for row in findings.standings if row.layer_weights][:SPELT_OUT]:
        weights, on = row.layer_weights, names.on(row.data)
        top = max(weights, key=weights.__getitem__)
        centre = sum(layer * weight for layer, weight in weights.items())
        yield (
            f"{names.model[row.model]}{on} weighs layer {top} most ({weights[top]:.0%}), and "
            f"its centre is at {centre:.1f}."
        )
    truths = [truth for row in findings.standings if (truth := truth_of(row.best, "probing"))]
    if truths:
        true = span(true_information(each) * per_nat(findings.units) for each in truths)
        missed = span(each.kl * per_nat(findings.units) for each in truths)
        yield f"The true information is {true} {findings.units}; the probe misses {missed} of it."


def _told(found: Sequence[Estimate]) -> str:
    return span(each.value for each in found) if found[1:] else with_interval(found[0])
