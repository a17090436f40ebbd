"""How training changes the scores: the paper's figures, and its rules of thumb."""

from collections.abc import Sequence

from probing.core.measures import MEASURES
from probing.findings.findings import Findings, source_of
from probing.findings.groups import Group
from probing.findings.text import heading
from probing.grouping import group_by
from probing.report.document import Advice, Block, Section, folds
from probing.report.paper.charts import sweep_charts, undrawn
from probing.report.paper.rules import RuleTest, rules_by_group
from probing.report.sections.common import Row, sheet_of
from probing.report.sheet import Cell, Value

RULES = (
    "The paper's rules of thumb, each as a paired difference on test [95% interval]. A benefit "
    "holds if its interval is above 0, and does not if that is below 0.01; the rule that longer "
    "training adds little holds below 0.01."
)


def training(findings: Findings) -> Section:
    classifiers = (group for group in findings.main_groups if group.having("acc"))
    tested = rules_by_group(findings)
    parts, drawn = dict[str, list[Block]](), []
    for groups in group_by(classifiers, lambda group: source_of(group.first)).values():
        charts = list(sweep_charts(findings, groups))
        rules = [
            block for group in groups for block in _rules(findings, group, tested.get(group, []))
        ]
        parts[findings.names.source(groups[0].first)] = [*charts, *rules]
        drawn += charts
    blocks = folds(parts)
    blocks += [
        Advice(f"For the paper's {which}, run", how) for how, which in undrawn(drawn).items()
    ]
    intro = (
        "The probe's size, its step budget, learning rate and weight decay, where they were varied."
    )
    return Section("Training", "Does the training matter?", intro, blocks)


def _rules(findings: Findings, group: Group, tested: Sequence[RuleTest]) -> list[Block]:
    names, fit = findings.names, group.first.fit
    by_rule = group_by(tested, lambda found: found.rule)
    run = {rule: own for rule, own in by_rule.items() if own[0].difference}
    rows: list[Row] = [
        (
            fit,
            {"rule": f"{rule.number}. {rule.claim}", "compared": own[0].compared}
            | _cells(findings, own),
        )
        for rule, own in run.items()
    ]
    caption = f"{RULES} With {names.controls(group.first.draw)}."
    if never := [f"{rule.number} needs {rule.needs}" for rule in by_rule if rule not in run]:
        caption += f" Never run: {'; '.join(never)}."
    name = f"rules {names.key(fit)} {names.draw(group.first.draw)}"
    return [sheet_of(findings, name, caption, rows, labels=1)]


def _cells(findings: Findings, tested: Sequence[RuleTest]) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}
    for found in tested:
        measure = MEASURES[found.criterion]
        if found.difference:
            shown = found.difference * measure.scale(findings.units)
            cells[heading(measure.name, findings.units)] = Value.of(shown)
        cells[f"by {measure.title}"] = found.outcome
    return cells
