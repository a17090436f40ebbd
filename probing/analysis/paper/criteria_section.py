"""The paper's own question: do the criteria agree on which probe to use?"""

from math import isnan

from probing.analysis.groups import Group
from probing.analysis.paper import agreement, table_1
from probing.analysis.paper.agreement import ENOUGH_SETTINGS
from probing.analysis.paper.charts import scatter_chart
from probing.analysis.paper.figures import is_the_papers
from probing.analysis.paper.truth_section import bound
from probing.analysis.report.document import Block, Fold, Section
from probing.analysis.report.sections.common import Row, sheet_of
from probing.analysis.sheet import INFLATED, Cell, Sheet, Value
from probing.analysis.study import Analysis, source_of
from probing.analysis.text import heading, span
from probing.grouping import group_by
from probing.measures import CRITERIA, MEASURES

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


def criteria(analysis: Analysis) -> Section:
    names, ranked = analysis.names, table_1.ranked_groups(analysis)
    groups = [
        group
        for group in analysis.main_groups
        if group.first.unit and len(group.having("loss")) > 1
    ]
    large = [group for group in ranked if len(group.members) >= MANY]
    blocks: list[Block] = [_verdicts(analysis, groups), table_1.table_1(analysis)]
    sources = group_by(groups, lambda group: source_of(group.first)).values()
    for at, own in enumerate(sources):
        spread = [group for group in own if len(group.having("t_acc")) >= ENOUGH_SETTINGS]
        parts: list[Block] = [scatter_chart(analysis, spread)] if spread else []
        parts += [_picks(analysis, group) for group in own]
        parts.append(Fold("Every pair of measures", [table_1.matrix(analysis, g) for g in spread]))
        summary = f"What each criterion picks: {names.source(own[0].first)}"
        blocks.append(Fold(summary, parts, open=at == 0 and bool(large)))
    blocks.append(Fold("The bound on the information", [bound(analysis, groups)]))
    if comparable := [group for group in ranked if is_the_papers(group.first.fit)]:
        aside: list[Block] = [table_1.PUBLISHED, ID_LISTS, table_1.id_lists(analysis, comparable)]
        blocks.append(Fold("The published Table 1, and why it differs", aside))
    question = "Do the criteria agree on the probe?"
    return Section("Criteria", question, INTRO, blocks, _takeaway(analysis, large), bool(large))


def _takeaway(analysis: Analysis, groups: list[Group]) -> str:
    found = (agreement.between(group, "t_acc", "f_ent").rho for group in groups)
    if not (rhos := [rho for rho in found if not isnan(rho)]):
        return ""
    differ = sum(analysis.answers[group].verdict == "disagree" for group in groups)
    return (
        f"Selectivity and information gain rank the settings with Spearman's rho {span(rhos)}. "
        f"In {differ} of {len(groups)} cases, some criterion would pick a clearly different probe."
    )


def _verdicts(analysis: Analysis, groups: list[Group]) -> Sheet:
    rows: list[Row] = [
        (
            group.first.fit,
            {"controls": analysis.names.draw(answer.draw), "probe": answer.recommended.name}
            | {"the criteria": answer.outcome, "why": answer.reason},
        )
        for group in groups
        for answer in [analysis.answers[group]]
    ]
    caption = "The probes with the lowest dev loss, and whether the criteria's own picks differ."
    return sheet_of(analysis, "recommended", caption, rows, labels=1)


def _picks(analysis: Analysis, group: Group) -> Sheet:
    """One row for each probe that something picked."""
    names, fit, answer = analysis.names, group.first.fit, analysis.answers[group]
    picks = {"loss": answer.recommended, **answer.picks}
    rows: list[Row] = []
    for own in group_by(picks, lambda picker: picks[picker].id).values():
        choice = picks[own[0]]
        by = (MEASURES[name].title if name in MEASURES else name.replace("_", " ") for name in own)
        cells: dict[str, Cell] = {"picked on dev by": ", ".join(by), "probe": choice.name}
        for name in (name for name in ("acc", "r2", *CRITERIA) if name in choice.test):
            mark = INFLATED * (name in choice.inflated)
            cells[heading(name, analysis.units)] = Value.of(choice.test[name], mark)
        rows.append((fit, cells))
    name = f"picks {names.key(fit)} {names.draw(answer.draw)}"
    caption = (
        f"Each measure's own pick under {names.controls(answer.draw)}, on test [95% interval]."
    )
    return sheet_of(analysis, name, caption, rows, labels=1)
