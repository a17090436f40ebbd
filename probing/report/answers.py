"""The answer in sentences: the same in the terminal, on the page and in W&B."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from probing.core.measures import MEASURES, NEGLIGIBLE, SMALL, per_nat
from probing.findings.erasures import cost_sentence
from probing.findings.findings import Findings, source_of
from probing.findings.groups import conditioned, shortest_codes
from probing.findings.intervals import Estimate
from probing.findings.measured import Measured
from probing.findings.models import UNNAMED
from probing.findings.names import is_callers, known_target, label_name, recipe_name
from probing.findings.standings import Standing, answering, by_data, layer_of, trained
from probing.findings.text import (
    capital,
    count,
    joined,
    layer_runs,
    number,
    some,
    span,
    with_interval,
)
from probing.grouping import group_by
from probing.report import model_answer, scan_sentences
from probing.report.overview import row_name
from probing.report.paper.equations import true_information, truth_of
from probing.report.sections.accounts import accounts

NO_ANSWER = "No probing fit has scores, so nothing can be said of the labels."
INCOMPLETE = "Incomplete sweep: some results are missing. See the warnings."
ONE_TOKEN = "first", "last"  # poolings under which layer 0 may be the same in every text
FEW_TO_LIST = 12  # groups
SPELT_OUT = 2  # of more data sets than this, the table alone gives layers and rivals


def sentences(findings: Findings) -> list[str]:
    """Return the verdict first; then how much, where, beyond what, and by which probe."""
    if not (rows := trained(findings.standings)):
        return [*_used(findings), *_further(findings)] or [NO_ANSWER]
    if findings.has_own_lead:
        return list(_used(findings))
    if findings.suite:
        return list(_used(findings))
    if findings.sources:
        return [
            *_used(findings),
            *_probe(trained(findings.on_own_data.standings), findings.on_own_data),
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
    by_reading = len(rivals) == 1 and _are_readings(rows)
    if by_reading:
        found.append(model_answer.readings(rows))
        layered = [row for row in layered if row is headline[0]]
    if len(layered) > SPELT_OUT:
        layered = layered[:1] if len(rivals) == 1 else []
    if layered:
        found.append(" ".join(_where(row, findings) for row in layered))
    if len(contested := [own for own in rivals if len(own) > 1]) <= SPELT_OUT:
        found += [line for own in contested for line in _against(own, findings, by_reading)]
    found += _erased(findings)
    for row in scanned if len(scanned) <= SPELT_OUT else ():
        lead = f"{row_name(row, findings)}: " if len(scanned) > 1 else ""
        own = [*(model_answer.sentences(row) if lead else ()), *scan_sentences.sentences(row)]
        found += [lead + line for line in own]
    return [
        *_used(findings),  # where a model was changed, that was the question
        _opening(rows, headline, findings),
        *found,
        *_further(findings),
        *_probe(rows, findings),
        *dict.fromkeys(scan_sentences.design(row.best) for row in scanned),
    ]


def flag(findings: Findings) -> str:
    """Return the notice that a sweep is incomplete, which a reader must see before the answer."""
    return INCOMPLETE if findings.unfinished else ""


def _verdict(rows: Sequence[Standing], findings: Findings) -> str:
    """Say whether the labels are decodable, and from which models and data sets."""
    names = findings.names
    if rows[0].data.contrast and len(by_data(rows)) == 1 and (not rows[1:] or _are_readings(rows)):
        return model_answer.verdict(rows)
    target, *others = {known_target(row.data) for row in rows}
    labels = f"The {target.replace(' ', '-')} labels" if target and not others else "The labels"
    found = [row for row in rows if row.decodable]

    def every(amount: int, things: str) -> str:
        if not found:
            return f"any of the {amount} {things}"
        return f"both {things}" if amount == 2 else f"all {amount} {things}"

    models, sets = list(dict.fromkeys(names.model[row.model] for row in rows)), len(by_data(rows))
    source = every(len(models), "models") if len(models) > 2 else joined(models)
    if rows[0].data.corpus == "arrays" and len(models) == 1:
        source = source.replace(UNNAMED, "these vectors", 1)
    source = f"from {source}" + (f" in {every(sets, 'data sets')}" if sets > 1 else "")
    if len(rows) < len(models) * sets:  # not every model read every data set
        source = f"in {every(sets, 'data sets')}, from {'each' if found else 'any'} model tried"
    if sets > 1 and len(rows) == sets and all(is_callers(row.data) for row in rows):
        told = group_by(rows, lambda row: "are" if row.decodable else "are not shown to be")
        clauses = (f"“{'”, “'.join(names.title[r.data] for r in told[k])}” {k}" for k in told)
        return f"The labels {', and the labels '.join(f'{each} decodable' for each in clauses)}"
    if all(row.verdict == "absent" for row in rows):
        return f"{labels} are absent {source.replace('any of the', 'all')}, for a linear probe"
    if not found:
        return f"{labels} are not shown to be decodable {source}"
    if len(found) < len(rows) and sets == 1:
        yes = joined(names.model[row.model] for row in found)
        no = joined(names.model[row.model] for row in rows if not row.decodable)
        return f"{labels} are decodable from {yes}, and not shown to be from {no}"
    if len(found) < len(rows):
        return f"{labels} are {_by_model(rows, findings)}"
    return f"{labels} are decodable {source}"


def _by_model(rows: Sequence[Standing], findings: Findings) -> str:
    """Say in which data sets each model holds the labels. Models that agree share a clause."""
    names, where = findings.names, {}
    for model, own in group_by(rows, lambda row: names.model[row.model]).items():
        yes, no = (
            [names.short[row.data] for row in own if row.decodable == side]
            for side in (True, False)
        )
        if yes and no:
            where[model] = (
                f"except in {joined(no)}" if len(no) < len(yes) else f"only in {joined(yes)}"
            )
        else:
            where[model] = ("in every data set" if yes[1:] else f"in {yes[0]}") if yes else ""
    clauses = group_by(
        sorted(where, key=lambda model: where[model] != "in every data set"), where.__getitem__
    )
    found = some(f"from {joined(models)} {sets}" for sets, models in clauses.items() if sets)
    rest = f"; they are not shown to be from {joined(clauses[''])}" if "" in clauses else ""
    return f"decodable {found}{rest}"


def _are_readings(rows: Sequence[Standing]) -> bool:
    """Return whether these are several ways to read the pairs with one model."""
    return (
        bool(rows[1:])
        and rows[0].data.contrast
        and len({replace(r.model, pooling="") for r in rows}) == 1
    )


def _compares_models(findings: Findings) -> bool:
    """Return whether a sentence must name its model. A scan's twins and erasures do not count."""
    rows = findings.standings if findings.has_grid else trained(findings.standings)
    if _are_readings(rows):
        return False
    return len({row.model if findings.has_grid else row.model.untouched() for row in rows}) > 1


def _opening(rows: Sequence[Standing], headline: Sequence[Standing], findings: Findings) -> str:
    """Give the verdict with its p-value, and at once whatever a reader must know beside it."""
    verdict, scale, units = _verdict(rows, findings), per_nat(findings.units), findings.units
    if len(headline) > 1:
        explained = [row for row in headline if row.decodable and row.explained_by]
        names = joined(next(iter(row.explained_by)) for row in explained)
        cases = some(row_name(row, findings) for row in explained)
        return (
            f"{verdict}, but {names} may explain that for {cases}." if explained else f"{verdict}."
        )
    (row,) = headline
    facts = row.best.setting.runs["probing"][row.best.setting.seeds[0]].facts or {}
    if not row.decodable and facts.get("drifts"):
        return f"{verdict}. That is inconclusive: {scan_sentences.DRIFT}"
    if not row.decodable and facts.get("repeated", 0) > 0.9 and row.best.p_value == 1:
        return f"{verdict}. That is inconclusive: nearly all test rows are in train too."
    verdict += "" if row.best.p_value is None else f" (p = {row.best.p_value:.2g})"
    most = f"{((row.limit and row.limit.nats) or 0) * scale:.2g} {units}"
    if row.verdict == "absent":
        return f"{verdict}: at most about {most} could have been missed."
    if row.verdict == "inconclusive":
        return f"{verdict}. That is inconclusive{_what_it_takes(row, findings)}."
    if row.is_small:
        return f"{verdict}, but the effect is tiny: at most about {most}."
    for name, value in row.explained_by.items():
        scores = f"{number(value)} against {number(row.best.shown(row.score, units).value)}"
        return (
            f"{verdict}, but {name} alone may explain that ({MEASURES[row.score].title} {scores})."
        )
    if not row.best.estimate("information").low > 0:
        return f"{verdict}, though this probe does not clearly beat the prior."
    return f"{verdict}."


def _what_it_takes(row: Standing, findings: Findings) -> str:
    if not (row.limit and row.limit.rows_needed):
        return ""
    rows = float(f"{row.limit.rows_needed * SMALL / (row.small or SMALL):.2g}")
    small = row.small * per_nat(findings.units)
    test = row.best.setting.summary.test
    grouped = " in groups like these" if test.sentences < sum(test.label_counts) else ""
    return (
        f": roughly {rows:,.0f} rows{grouped} would find or rule out {small:.2g} {findings.units}"
    )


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
    if _compares_models(findings):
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
    if "layer 0" in row.rivals or (row.data.corpus == "table" and row.model.pooling in ONE_TOKEN):
        return ""
    score = number(lowest.shown(row.score, findings.units).value)
    return f"Layer 0 alone gives {MEASURES[row.score].title} {score}."


def _where(row: Standing, findings: Findings) -> str:
    names, ties = findings.names, [layer_of(member) for member in row.ties]
    lead = f"On {names.short[row.data]}, the" if len(names.title) > 1 else "The"
    model = f" of {names.model[row.model]}" if _compares_models(findings) else ""
    best = f"{lead} best layer{model} is {layer_of(row.best)}"
    if not row.decodable:
        return f"{best}, though it is not shown to hold the labels."
    rest = "every other is clearly worse"
    if ties:
        rest = f"{layer_runs(ties)} {'are' if ties[1:] else 'is'} not clearly worse"
    elif max(-gap.value for gap in row.behind.values()) < NEGLIGIBLE:
        rest += f", though by less than {NEGLIGIBLE * per_nat(findings.units):.2g} {findings.units}"
    return " ".join(filter(None, [f"{best}; {rest}.", why_not_worse(row), _flattery(row)]))


def why_not_worse(row: Standing) -> str:
    """Explain a layer that trails further than one that is clearly worse, and yet is not."""
    worse = [member for member in row.behind if member not in row.ties]
    if not (worse and row.ties):
        return ""
    nearest = max(worse, key=lambda member: row.behind[member].value)
    furthest = min(row.ties, key=lambda member: row.behind[member].value)
    if row.behind[furthest].value >= row.behind[nearest].value:
        return ""
    return (
        f"Layer {layer_of(furthest)} trails further than layer {layer_of(nearest)}, but its "
        "difference from the best varies more between examples, and so is less sure."
    )


def _flattery(row: Standing) -> str:
    """Explain why the best layer's own score is not the answer's, if a reader would notice."""
    own, whole = (each.test[row.score] for each in (row.peak, row.best))
    if not (row.scanned and row.data.tests_folds) or abs(own - whole) < NEGLIGIBLE / 2:
        return ""
    return (
        f"That layer's own {MEASURES[row.score].title} is {number(own)}, but it was picked with "
        f"those rows. In the {number(whole)} above, each fold picked its layer without them."
    )


def _against(rivals: Sequence[Standing], findings: Findings, by_reading: bool) -> Iterator[str]:
    """Compare the best model with the next, and each model with its own untrained twin."""
    names, scale, on = findings.names, per_nat(findings.units), findings.names.on(rivals[0].data)
    first, *others = [row for row in trained(rivals) if not row.model.erased] or rivals[:1]
    if others and not by_reading:
        gap, a, b = first.minus(others[0]), names.model[first.model], names.model[others[0].model]
        relation = "holds clearly more information than" if gap.low > 0 else "cannot be told from"
        relation = "is best on dev, yet on test clearly behind" if gap.high < 0 else relation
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


def _probe(rows: Sequence[Standing], findings: Findings) -> Iterator[str]:
    """Say which probe to use, for the models that were given the most settings."""
    if (most := max(row.settings for row in rows)) == 1:
        return
    tuned = [row for row in rows if row.settings == most]
    probe, *others = {recipe_name(row.best.fit) for row in tuned}
    useless = [row for row in tuned if row.best.test["information"] <= 0]
    if others:
        tried = ("up to " if len(tuned) < len(rows) else "") + count(most, "setting")
        said = f"Each row's probe has the lowest dev loss of {tried}"
    else:
        cases = group_by(tuned, lambda row: findings.names.model[row.model])
        where = joined(
            f"{model} on {joined(findings.names.short[row.data] for row in own)}"
            for model, own in cases.items()
        )
        lead = f"For {where}, the" if len(tuned) < len(rows) else "The"
        which = "best probe" if len(useless) == len(tuned) else "probe to use"
        why = f"of the {most:,} settings tried it has the lowest dev loss"
        said = f"{lead} {which} is “{probe}”: {why}"
    if not useless:
        yield f"{said}, so it extracts the most."
    else:
        named = some(row_name(row, findings) for row in useless)
        only = f" for {named}" if len(useless) < len(tuned) else ""
        yield f"{said}. But on test it does no better than the prior{only}."
    yield from _at_the_edge([row for row in tuned if row not in useless], findings)


def _at_the_edge(rows: Sequence[Standing], findings: Findings) -> Iterator[str]:
    """Say where a better probe may lie outside the grid."""
    several = len(findings.standings) > 1
    for edges, own in [*group_by(rows, lambda row: (*row.edges,)).items()][: SPELT_OUT + 1]:
        if edges:
            which = (
                f"For {some(row_name(row, findings) for row in own)}, that" if several else "That"
            )
            yield f"{which} probe {joined(edges)}, so a wider grid may find a better one."
