"""The first sentence of an answer: whether the labels are decodable, and what qualifies that."""

from collections.abc import Sequence
from dataclasses import replace

from probing.core.measures import MEASURES, SMALL, per_nat
from probing.findings.findings import Findings
from probing.findings.models import UNNAMED
from probing.findings.names import is_callers, known_target
from probing.findings.standings import Standing, by_data, trained
from probing.findings.text import (
    joined,
    number,
    some,
)
from probing.grouping import group_by
from probing.report import model_answer, scan_sentences
from probing.report.overview import row_name


def opening(rows: Sequence[Standing], headline: Sequence[Standing], findings: Findings) -> str:
    """Give the verdict with its p-value, and at once whatever a reader must know beside it."""
    verdict, scale, units = _verdict(rows, findings), per_nat(findings.units), findings.units
    if len(headline) > 1:
        explained = [row for row in headline if row.decodable and row.explained_by]
        names = joined(row.rival_title(next(iter(row.explained_by))) for row in explained)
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
            f"{verdict}, but {row.rival_title(name)} alone may explain that "
            f"({MEASURES[row.score].title} {scores})."
        )
    if not row.best.estimate("information").low > 0:
        return f"{verdict}, though this probe does not clearly beat the prior."
    return f"{verdict}."


def _verdict(rows: Sequence[Standing], findings: Findings) -> str:
    """Say whether the labels are decodable, and from which models and data sets."""
    names = findings.names
    if rows[0].data.contrast and len(by_data(rows)) == 1 and (not rows[1:] or are_readings(rows)):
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


def are_readings(rows: Sequence[Standing]) -> bool:
    """Return whether these are several ways to read the pairs with one model."""
    return (
        bool(rows[1:])
        and rows[0].data.contrast
        and len({replace(r.model, pooling="") for r in rows}) == 1
    )


def compares_models(findings: Findings) -> bool:
    """Return whether a sentence must name its model. A scan's twins and erasures do not count."""
    rows = findings.standings if findings.has_grid else trained(findings.standings)
    if are_readings(rows):
        return False
    return len({row.model if findings.has_grid else row.model.untouched() for row in rows}) > 1
