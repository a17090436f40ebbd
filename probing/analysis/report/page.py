"""The report's one self-contained HTML page."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from probing.analysis import answers, notes
from probing.analysis.choice import Recommendation
from probing.analysis.paper import sheets as theory_sheets
from probing.analysis.paper import table_1
from probing.analysis.paper.figures import undrawn
from probing.analysis.report import sheets
from probing.analysis.report.chart import Chart
from probing.analysis.study import Analysis, Source
from probing.analysis.tables import still_improving
from probing.analysis.text import MARK_NOTE, Sheet, count
from probing.grouping import group_by
from probing.solvers import is_stepped

OPEN = 4  # with more groups than this, their details start folded


@dataclass(frozen=True)
class _Answer:
    probe: str
    sentences: Sequence[str]
    controls: Sequence[tuple[Recommendation, str | None, Sheet]]  # what each kind says, and picks
    confusion: Sheet


def template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("probing.analysis.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name)


def render(
    analysis: Analysis,
    tables: Mapping[str, pd.DataFrame],
    shown: Mapping[str, Sheet],
    images: Sequence[tuple[Chart, bytes]],
    files: Sequence[str],
    source: str,
) -> str:
    names, units = analysis.names, analysis.units
    ranked = [g for g in analysis.main_groups if len(g.having("loss")) > 2]
    return template("page.html").render(
        source=source or f"{count(len(analysis.results), 'fit')}.",
        units=units,
        unfold=len(analysis.main_groups) <= OPEN,
        labelled=notes.model_labelled(names),
        warnings=analysis.warnings,
        cut_short=notes.cut_short(analysis.results),
        mark_note=MARK_NOTE,
        methods=notes.methods(analysis.results, names, units),
        answers={
            names.source(analysis.leaders[each].setting): _answer(each, analysis)
            for each in analysis.headline
        },
        more_layers=len(analysis.leaders) > len(analysis.headline),
        sheets=shown,
        no_table_1=table_1.NO_TABLE_1,
        published=table_1.PUBLISHED,
        only_token={group.first.unit for group in analysis.groups} - {None} == {"token"},
        matrices=[(names.group(g.first), table_1.matrix(g), table_1.echo(g)) for g in ranked],
        id_lists=table_1.id_lists(tables["id_lists"]) if "id_lists" in tables else None,
        rules=[
            (
                theory_sheets.rules(findings, units, names.group(group.first)),
                [
                    c
                    for c, _ in images
                    if group in c.groups and c.kind in {f.rule.factor for f in findings}
                ],
            )
            for group, findings in analysis.findings.items()
        ],
        comparisons=[sheet for name, sheet in shown.items() if name.startswith("comparisons_")],
        errors=theory_sheets.errors(tables["truth"], units) if "truth" in tables else [],
        figures=group_by(
            ((chart, b64encode(png).decode()) for chart, png in images), lambda item: item[0].source
        ),
        undrawn=group_by(undrawn([chart for chart, _ in images]), lambda item: item[1]),
        files=files,
    )


def _answer(source: Source, analysis: Analysis) -> _Answer:
    own, setting = analysis.headline[source], analysis.leaders[source].setting
    sentences = [answers.finding(own[0]), f"This probe has {answers.chosen_among(own)}."]
    if any(still_improving(setting.runs["probing"][seed]) for seed in setting.seeds):
        sentences.append("It was still improving at its step budget.")
    if len(setting.seeds) == 1 and is_stepped(setting.fit):
        sentences.append("With one seed, the intervals leave out the variation between seeds.")
    controls = [(each, answers.meaning(each, analysis.names), sheets.picks(each)) for each in own]
    cells = analysis.confusion[analysis.confusion["id"] == setting.id]
    confusion = sheets.confusion(cells, "Test examples, as the mean over seeds.")
    return _Answer(own[0].recommended.name, sentences, controls, confusion)
