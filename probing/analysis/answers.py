"""The answer in sentences and in one table: the same in the terminal, on the page and in W&B."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import nan
from statistics import fmean

from probing.analysis.comparisons import conditioned, shortest_codes
from probing.analysis.intervals import Estimate
from probing.analysis.measured import Measured
from probing.analysis.models import UNNAMED
from probing.analysis.names import TARGETS, recipe_name, target_name
from probing.analysis.notes import model_labelled
from probing.analysis.paper.equations import true_information, truth_of
from probing.analysis.sheet import Cell, Sheet, Value
from probing.analysis.standings import Standing, by_data, layer_of
from probing.analysis.study import Analysis, source_of
from probing.analysis.text import (
    BLANK,
    count,
    heading,
    joined,
    layer_runs,
    runs,
    some,
    span,
    with_interval,
    with_ties,
)
from probing.grouping import group_by
from probing.measures import MEASURES, LossUnit, per_nat

NO_ANSWER = "No probing fit has scores, so nothing can be said of the labels."
SPELT_OUT = 2  # of more data sets than this, the table alone gives layers and rivals


def verdict(analysis: Analysis) -> str:
    """Whether the labels are there. The controls have no say in it."""
    names = analysis.names
    if not (rows := _real(analysis.standings)):
        return NO_ANSWER
    target, *others = {target_name(row.data) * (row.data.target in TARGETS) for row in rows}
    labels = f"The {target.replace(' ', '-')} labels" if target and not others else "The labels"
    found = [row for row in rows if row.decodable]

    def every(amount: int, things: str) -> str:
        if not found:
            return f"any of the {amount} {things}"
        return f"both {things}" if amount == 2 else f"all {amount} {things}"

    models, sets = list(dict.fromkeys(names.model[row.model] for row in rows)), len(by_data(rows))
    source = every(len(models), "models") if len(models) > 2 else joined(models)
    source = "these vectors" if models == [UNNAMED] else source
    source = f"from {source}" + f" in {every(sets, 'data sets')}" * (sets > 1)
    if len(rows) < len(models) * sets:  # not every model read every data set
        source = f"in {every(sets, 'data sets')}, from {'each' if found else 'any'} model tried"
    if not found:
        return f"{labels} are not shown to be decodable {source}."
    if len(found) < len(rows) and sets == 1:
        yes = joined(names.model[row.model] for row in found)
        no = joined(names.model[row.model] for row in rows if not row.decodable)
        return f"{labels} are decodable from {yes}, and not shown to be from {no}."
    if len(found) < len(rows):
        rest = some(row_name(row, analysis) for row in rows if not row.decodable)
        return (
            f"{labels} are decodable in {len(found)} of {len(rows)} cases, "
            f"and not shown to be for {rest}."
        )
    return f"{labels} are decodable {source}."


def findings(analysis: Analysis) -> list[str]:
    """How much, where, beyond what, and by which probe."""
    if not (rows := _real(analysis.standings)):
        return list(_further(analysis))
    rivals = by_data(analysis.standings).values()
    layered = [own for own in rivals if len(own[0].curve) > 1]
    contested = [own for own in rivals if len(own) > 1]
    found = [f"{_amount(rows, analysis.units)} {_beyond(rows, analysis)}".strip()]
    found += [_where(own[0], analysis) for own in layered if len(layered) <= SPELT_OUT]
    if len(contested) <= SPELT_OUT:
        found += [line for own in contested for line in _against(own, analysis)]
    return [*found, *_further(analysis), *_probe(rows, analysis)]


def overview(analysis: Analysis, *, compact: bool = True) -> Sheet:
    """A row for each data set and model."""
    names, units, standings = analysis.names, analysis.units, analysis.standings
    scores = list(dict.fromkeys(row.score for row in standings))
    layered = any(len(row.curve) > 1 for row in standings)

    def cells(row: Standing) -> dict[str, Cell]:
        layer = with_ties(layer_of(row.best), [layer_of(member) for member in row.ties])
        layer = f"only {layer}" if layered and len(row.curve) == 1 and layer != BLANK else layer
        warned = [at for at, each in enumerate(analysis.cautions, 1) if each.concerns(row)]
        return {
            "data": names.short[row.data],
            "model": names.model[row.model],
            "best layer" if layered else "layer": layer,
            "probe": recipe_name(row.best.fit),
            **{
                heading(n, units): Value.of(row.best.shown(n, units))
                for n in (*scores, "information")
            },
            "majority class": Value(row.baselines.get("majority class", nan)),
            "form lookup": Value(row.baselines.get("form lookup", nan)),
            "control task": Value(max(map(control_accuracy, row.controlled), default=nan)),
            "warnings": runs(warned),
        }

    caption = "The best layer and probe by dev loss, with their test scores [95% interval]."
    caption += f" Labels: {names.target}." * bool(names.target)
    if any(row.ties for row in standings):
        caption += " The layers after “or” are not clearly worse."
    if any(len(row.controlled) > 1 and row.baselines for row in standings):
        caption += " Of several control tasks, the easiest is shown."
    sheet = Sheet.of([cells(row) for row in standings], 2, caption, "overview")
    return replace(sheet, remark=model_labelled(names)).compact() if compact else sheet.trimmed()


def control_accuracy(member: Measured, task: str = "control_task") -> float:
    return fmean([scores.accuracy for scores in member.test_scores(task)] or [nan])


def _real(standings: Sequence[Standing]) -> Sequence[Standing]:
    """Beside a trained model, an untrained one is a baseline."""
    return [row for row in standings if not row.untrained] or standings


def row_name(row: Standing, analysis: Analysis) -> str:
    """By whatever differs between the rows."""
    names, rows = analysis.names, analysis.standings
    parts = [names.short[row.data]] * (len(by_data(rows)) > 1)
    parts += [names.model[row.model]] * (len({each.model for each in rows}) > 1 or not parts)
    return ", ".join(parts)


def _amount(rows: Sequence[Standing], units: LossUnit) -> str:
    def shown(name: str, own: Sequence[Standing]) -> str:
        return _told([row.best.shown(name, units) for row in own])

    scores = (
        f"{MEASURES[name].title} is {shown(name, own)}"
        for name, own in group_by(rows, lambda row: row.score).items()
    )
    return f"On test, {', '.join(scores)} and information is {shown('information', rows)} {units}."


def _beyond(rows: Sequence[Standing], analysis: Analysis) -> str:
    """Against the strongest baseline that needs no vectors."""
    if not (rows := [row for row in rows if row.baselines]):
        return ""
    rival = {row: max(row.baselines.items(), key=lambda item: item[1]) for row in rows}
    short = [row for row in rows if not row.best.estimate("acc").low > rival[row][1]]
    told = short or rows
    baseline = f"the {joined(rival[row][0] for row in told)} ({span(rival[r][1] for r in told)})"
    if len(told) < len(rows):
        which = some(row_name(row, analysis) for row in short)
        return f"Accuracy is not clearly above {baseline} for {which}."
    return f"Accuracy is {'not ' * bool(short)}clearly above {baseline}."


def _where(row: Standing, analysis: Analysis) -> str:
    names, ties = analysis.names, [layer_of(member) for member in row.ties]
    lead = f"On {names.short[row.data]}, the" if len(names.title) > 1 else "The"
    best = f"{lead} best layer of {names.model[row.model]} is {layer_of(row.best)}"
    if not row.decodable:
        return f"{best}, though it is not shown to hold the labels."
    if ties:
        return f"{best}; {layer_runs(ties)} cannot be told from it."
    return f"{best}; every other is clearly worse."


def _against(rivals: Sequence[Standing], analysis: Analysis) -> Iterator[str]:
    """The best model against the next, and each model against its own untrained self."""
    names, scale = analysis.names, per_nat(analysis.units)
    on = f" on {names.short[rivals[0].data]}" * (len(names.title) > 1)
    first, *others = _real(rivals)
    if others:
        gap, a, b = first.minus(others[0]), names.model[first.model], names.model[others[0].model]
        relation = "holds clearly more information than" if gap.low > 0 else "cannot be told from"
        relation = "is best on dev, yet on test clearly behind" if gap.high < 0 else relation
        yield (
            f"At its best, {a} {relation} {b}{on}: the difference is "
            f"{with_interval(gap * scale)} {analysis.units}."
        )
    gains = [
        f"{with_interval(row.minus(twin) * scale)} {analysis.units} to {names.model[row.model]}"
        for row in rivals
        for twin in rivals
        if twin.untrained and replace(twin.model, untrained_seed=None) == row.model
    ]
    if gains:
        yield f"Against random weights, training adds {joined(gains)}{on}."


def _further(analysis: Analysis) -> Iterator[str]:
    """What the rarer tasks add, at the best layers where there are any."""
    names, peaks = analysis.names, {source_of(row.best) for row in _real(analysis.standings)}

    def at_best(members: list[Measured]) -> list[Measured]:
        return [member for member in members if source_of(member) in peaks] or members

    if own := at_best(conditioned(analysis.groups)):
        beyond = joined(
            names.layers(m.fit.data, [m.setting.baseline]) for m in own if m.setting.baseline
        )
        bits = _told([member.shown("conditional_bits", "bits") for member in own])
        yield f"Beyond {beyond}, {joined(names.vectors(m.fit) for m in own)} adds {bits} bits."
    if own := at_best(shortest_codes(analysis.groups)):
        saved = span((member.bits_saved for member in own), 0)
        ratios = [member.test["compression"] for member in own if "compression" in member.test]
        ratio = f", a compression of {span(ratios, 2)}" if ratios else ""
        yield f"An online code of the training labels saves {saved} bits{ratio}."
    truths = [truth for row in analysis.standings if (truth := truth_of(row.best, "probing"))]
    if truths:
        true = span(true_information(each) * per_nat(analysis.units) for each in truths)
        missed = span(each.kl * per_nat(analysis.units) for each in truths)
        yield f"The true information is {true} {analysis.units}; the probe misses {missed} of it."


def _told(found: Sequence[Estimate]) -> str:
    return span(each.value for each in found) if found[1:] else with_interval(found[0])


def _probe(rows: Sequence[Standing], analysis: Analysis) -> Iterator[str]:
    """Of the rows that were given the most settings."""
    if (most := max(row.settings for row in rows)) == 1:
        return
    tuned = [row for row in rows if row.settings == most]
    probe, *others = {recipe_name(row.best.fit) for row in tuned}
    if others:
        tried = "up to " * (len(tuned) < len(rows)) + count(most, "setting")
        yield f"Each row's probe has the lowest dev loss of {tried}, so it extracts the most."
        return
    cases = group_by(tuned, lambda row: analysis.names.model[row.model])
    where = joined(
        f"{model} on {joined(analysis.names.short[row.data] for row in own)}"
        for model, own in cases.items()
    )
    use = f"For {where}, use" if len(tuned) < len(rows) else "Use"
    why = f"of {most:,} settings it has the lowest dev loss, so it extracts the most"
    yield f"{use} the probe “{probe}”: {why}."
