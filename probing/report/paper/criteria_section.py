"""The paper's own question: do the criteria agree on which probe to use?"""

from math import isnan

from probing.core.measures import CRITERIA, MEASURES
from probing.findings.findings import Findings, source_of
from probing.findings.groups import Group
from probing.findings.text import heading, span
from probing.grouping import group_by
from probing.report.document import Block, Fold, Section
from probing.report.paper import table_1
from probing.report.paper.equations import bound
from probing.report.paper.table_1 import ENOUGH_SETTINGS
from probing.report.paper.training_section import is_the_papers, scatter_chart
from probing.report.sections.common import SourceRow, sheet_of
from probing.report.sheet import INFLATED, Cell, Sheet, Value

MANY = 50  # settings, from which the choice among them is what the sweep was about
INTRO = (
    "The probe to use has the lowest dev loss. Selectivity and the other criteria would each pick "
    "a probe of their own. They disagree with that choice if, on test, some pick is clearly better "
    "or worse by its own criterion."
)
ID_LISTS = (
    "The paper's released notebook sorts the experiment IDs by each criterion and correlates the "
    "two lists of IDs. That is no rank correlation of the criteria: it changes with the order of "
    "the rows. Do not report it as agreement."
)


def criteria(findings: Findings) -> Section:
    names, ranked = findings.names, table_1.ranked_groups(findings)
    groups = [
        group
        for group in findings.main_groups
        if group.first.unit and len(group.having("loss")) > 1
    ]
    large = [group for group in ranked if len(group.members) >= MANY]
    blocks: list[Block] = [_verdicts(findings, groups), table_1.table_1(findings)]
    sources = group_by(groups, lambda group: source_of(group.first)).values()
    for at, own in enumerate(sources):
        spread = [group for group in own if len(group.having("t_acc")) >= ENOUGH_SETTINGS]
        parts: list[Block] = [scatter_chart(findings, spread)] if spread else []
        parts += [_picks(findings, group) for group in own]
        parts.append(Fold("Every pair of measures", [table_1.matrix(findings, g) for g in spread]))
        summary = f"What each criterion picks: {names.source(own[0].first)}"
        blocks.append(Fold(summary, parts, open=at == 0 and bool(large)))
    blocks.append(Fold("The bound on the information", [bound(findings, groups)]))
    if comparable := [group for group in ranked if is_the_papers(group.first.fit)]:
        aside: list[Block] = [table_1.PUBLISHED, ID_LISTS, table_1.id_lists(findings, comparable)]
        blocks.append(Fold("Table 1 of Zhu and Rudzicz (2020), and why it differs", aside))
    question = "Do the criteria agree on the probe?"
    return Section("Criteria", question, INTRO, blocks, _takeaway(findings, large), bool(large))


def _takeaway(findings: Findings, groups: list[Group]) -> str:
    found = (table_1.between(group, "t_acc", "f_ent").rho for group in groups)
    if not (rhos := [rho for rho in found if not isnan(rho)]):
        return ""
    differ = sum(findings.answers[group].verdict == "disagree" for group in groups)
    return (
        f"Selectivity and information gain rank the settings with Spearman's rho {span(rhos)}. "
        f"In {differ} of {len(groups)} cases, some criterion would pick a clearly different probe."
    )


def _verdicts(findings: Findings, groups: list[Group]) -> Sheet:
    rows: list[SourceRow] = [
        (
            group.first.fit,
            {"controls": findings.names.draw(answer.draw), "probe": answer.recommended.name}
            | {"the criteria": answer.outcome, "why": answer.reason},
        )
        for group in groups
        for answer in [findings.answers[group]]
    ]
    caption = "The probes with the lowest dev loss, and whether the criteria's own picks differ."
    return sheet_of(findings, "recommended", caption, rows, labels=1)


def _picks(findings: Findings, group: Group) -> Sheet:
    """Return a table with a row for each probe that some measure picked."""
    names, fit, answer = findings.names, group.first.fit, findings.answers[group]
    picks = {"loss": answer.recommended, **answer.picks}
    rows: list[SourceRow] = []
    for own in group_by(picks, lambda picker: picks[picker].id).values():
        choice = picks[own[0]]
        by = (MEASURES[name].title if name in MEASURES else name.replace("_", " ") for name in own)
        cells: dict[str, Cell] = {"picked on dev by": ", ".join(by), "probe": choice.name}
        for name in (name for name in ("acc", "r2", *CRITERIA) if name in choice.test):
            mark = INFLATED if name in choice.inflated else ""
            cells[heading(name, findings.units)] = Value.of(choice.test[name], mark)
        rows.append((fit, cells))
    name = f"picks {names.key(fit)} {names.draw(answer.draw)}"
    caption = (
        f"Each measure's own pick under {names.controls(answer.draw)}, on test [95% interval]."
    )
    return sheet_of(findings, name, caption, rows, labels=1)
