"""The report's one self-contained HTML page."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from probing.analysis import agreement, notes
from probing.analysis.choice import Recommendation
from probing.analysis.groups import Group
from probing.analysis.measures import label_entropy, per_nat
from probing.analysis.report import sheets, theory_sheets
from probing.analysis.report.charts import Chart
from probing.analysis.report.paper_figures import undrawn
from probing.analysis.settings import group_by
from probing.analysis.study import Analysis
from probing.analysis.tables import still_improving
from probing.analysis.text import Sheet, count, number, with_interval

ECHO = 0.95  # from this rho up, a criterion says nothing that accuracy does not
INFLATED = 0.1  # nats by which a control function may exceed H(T) without remark
OPEN = 4  # with more groups than this, their details start folded


@dataclass(frozen=True)
class _Answer:
    controls: str
    recommendation: Recommendation
    sentences: Sequence[str]
    picks: Sheet


def render(
    analysis: Analysis,
    tables: Mapping[str, pd.DataFrame],
    shown: Mapping[str, Sheet],
    images: Sequence[tuple[Chart, bytes]],
    files: Sequence[str],
    source: str,
) -> str:
    names, units = analysis.names, analysis.units
    answers = group_by(analysis.headline, lambda group: names.source(group.first))
    ranked = [g for g in analysis.main_groups if len(g.having("loss")) > 2]
    environment = Environment(
        loader=PackageLoader("probing.analysis.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        source=source or f"{count(len(analysis.results), 'fit')}.",
        units=units,
        unfold=len(analysis.main_groups) <= OPEN,
        labelled=notes.model_labelled(names),
        warnings=notes.warnings(analysis.results, analysis.gaps, names),
        methods=notes.methods(analysis.results, names, units),
        answers={name: [_answer(g, analysis) for g in groups] for name, groups in answers.items()},
        more_layers=len(analysis.recommendations) > len(analysis.headline),
        sheets=shown,
        no_table_1=sheets.NO_TABLE_1,
        published=sheets.PUBLISHED,
        only_token={group.first.unit for group in analysis.groups} - {None} == {"token"},
        matrices=[(names.group(g.first), sheets.matrix(g), _echo(g)) for g in ranked],
        id_lists=sheets.id_lists(tables["id_lists"]) if "id_lists" in tables else None,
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


def _answer(group: Group, analysis: Analysis) -> _Answer:
    answer = analysis.headline[group]
    choice, units = answer.recommended, analysis.units
    sentences = [
        f"Chosen on dev from {count(answer.settings, 'setting')}. Over "
        f"{count(len(choice.seeds), 'seed')}, its test accuracy is "
        f"{with_interval(choice.test['acc'])}."
    ]
    if "f_ent" in choice.test:
        gain = f"gain {with_interval(choice.test['f_ent'])} {units}"
        beyond = "random vectors" if answer.unit == "token" else "a random vector for each form"
        sentences.append(
            "With this probe, the labels are more decodable from this representation than from "
            f"{beyond} ({gain})."
            if answer.decodable
            else "This probe does not show the labels to be more decodable from this "
            f"representation than from {beyond} ({gain})."
        )
        control_loss = choice.test["f_ent"].value + choice.test["loss"].value
        excess = control_loss - label_entropy(group.first.summary) * per_nat(units)
        if excess > INFLATED * per_nat(units):
            sentences.append(
                f"That gain overstates the information: the control function does {number(excess)} "
                f"{units} worse than guessing from label frequencies."
            )
    tightest = answer.picks["loss"]
    if choice.test["loss"].value > tightest.test["loss"].high:
        sentences.append(
            f"To estimate how much information there is, use {tightest.name}: it has the lowest "
            f"dev loss, and a test loss of {number(tightest.test['loss'].value)} against "
            f"{number(choice.test['loss'].value)} {units}."
        )
    (setting,) = (member.setting for member in group.members if member.setting.id == choice.id)
    if any(still_improving(setting.runs["probing"][seed]) for seed in setting.seeds):
        sentences.append("The recommended probe was still improving at its step budget.")
    if len(choice.seeds) == 1:
        sentences.append("With one seed, the intervals leave out the variation between seeds.")
    controls = analysis.names.controls(answer.unit, answer.task_seed)
    return _Answer(controls, answer, sentences, sheets.picks(answer))


def _echo(group: Group) -> str:
    """Whether the controls tell the user anything that plain accuracy does not."""
    found = {name: agreement.between(group, name, "acc") for name in ("t_acc", "f_ent")}
    if not group.first.unit:
        return ""
    if note := found["t_acc"].note or found["f_ent"].note:
        return f"{note.capitalize()} (n = {len(group.members):,})."
    rhos = (
        f"rho with accuracy: t_acc {number(found['t_acc'].rho)}, f_ent {number(found['f_ent'].rho)}"
    )
    echoes = [name for name, correlation in found.items() if correlation.rho >= ECHO]
    if not echoes:
        return f"These controls rank probes differently from plain accuracy ({rhos})."
    which = "These controls" if len(echoes) > 1 else f"In {echoes[0]}, these controls"
    advice = " For controls that a probe can learn, use task.unit=type."
    return f"{which} merely re-rank probes by plain accuracy ({rhos})." + advice * (
        group.first.unit == "token"
    )
