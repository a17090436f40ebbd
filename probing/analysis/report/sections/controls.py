"""What the score is beyond: the controls, the words alone, and a lower layer."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from probing.analysis.comparisons import conditioned
from probing.analysis.names import recipe_name
from probing.analysis.notes import model_labelled
from probing.analysis.overview import control_score
from probing.analysis.report.chart import Chart
from probing.analysis.report.document import Advice, Block, Section
from probing.analysis.report.exhibits import Curve, Scores, curves_panel
from probing.analysis.report.sections.common import Row, score_cells, sheet_of
from probing.analysis.scores import scores_of
from probing.analysis.sheet import Cell, Sheet, Value
from probing.analysis.standings import layer_of
from probing.analysis.study import Analysis
from probing.analysis.tables import form_columns
from probing.grouping import group_by


def controls(analysis: Analysis) -> Section:
    intro = "A high score may come from the probe, or from the words alone, and not from the model."
    blocks = [_controls(analysis), *_advice(analysis), _forms(analysis), _conditional(analysis)]
    blocks += _conditional_charts(analysis)
    return Section("Controls", "Beyond what?", intro, blocks)


def _controls(analysis: Analysis) -> Sheet:
    rows: list[Row] = []
    for row in analysis.standings:
        for member in row.controlled:
            cells: dict[str, Cell] = {"controls": analysis.names.draw(member.setting.draw)}
            cells |= score_cells(analysis, member, [row.score])
            cells["control task"] = Value(control_score(member))
            cells |= score_cells(analysis, member, ["t_acc" if row.score == "acc" else "t_ent"])
            cells["random vectors"] = Value(control_score(member, "control_function"))
            rows.append((member.fit, cells | score_cells(analysis, member, ["f_ent"])))
    caption = "The best probes beside their controls, on test [95% interval]."
    return sheet_of(analysis, "controls", caption, rows, labels=1)


def _advice(analysis: Analysis) -> Iterator[Block]:
    """Type controls need word forms, and `evaluate` adds them whenever it has those."""
    units = {group.first.unit for group in analysis.groups} - {None}
    worded = (row for row in analysis.standings if "form lookup" in row.baselines)
    if units == {"token"} and any(row.data.corpus != "arrays" for row in worded):
        text = "No probe can learn token controls, so they say little. For some that it can, add"
        yield Advice(text, "'task.unit=[token,type]'")


def _forms(analysis: Analysis) -> Sheet:
    rows: list[Row] = []
    for row in (row for row in analysis.standings if "form lookup" in row.baselines):
        setting = row.best.setting
        found, summary = form_columns(setting), setting.summary
        result = setting.runs["probing"][setting.seeds[0]]
        shares = {
            "form lookup": "lookup_acc",
            "seen forms": "seen_acc",
            "unseen forms": "unseen_acc",
        }
        counts = {
            "unseen test words": scores_of(result, "test").unseen_words,
            "unlabelled words": sum(
                s.unlabelled for s in (summary.train, summary.dev, summary.test)
            ),
            "unknown words": result.unknown_words,
        }
        cells = {name: Value(found[column]) for name, column in shares.items()}
        rows.append((row.best.fit, cells | {k: Value(n, digits=0) for k, n in counts.items() if n}))
    caption = "Test accuracy on word forms that training had, and on those that no lookup can know."
    if any(name in cells for _, cells in rows for name in ("unlabelled words", "unknown words")):
        caption += " Unlabelled words, and words unknown to the model, are counted over all splits."
    return sheet_of(analysis, "baselines", caption, rows)


def _conditional(analysis: Analysis) -> Sheet:
    rows: list[Row] = [
        (
            member.fit,
            {"baseline": analysis.names.layers(member.fit.data, [baseline])}
            | {"probe": recipe_name(member.fit)}
            | score_cells(analysis, member, ["conditional_bits"]),
        )
        for member in conditioned(analysis.groups)
        if (baseline := member.setting.baseline)
    ]
    caption = (
        "Conditional probing: what a layer adds to the baseline's information, per test example "
        "[95% interval], by the conditional probe with the lowest dev loss."
    )
    return sheet_of(analysis, "conditional", caption, rows, labels=2)


def _conditional_charts(analysis: Analysis) -> Iterator[Chart]:
    names, units = analysis.names, analysis.units
    for data, own in group_by(conditioned(analysis.groups), lambda m: m.fit.data).items():
        lines: dict[str, dict[Hashable, Scores]] = defaultdict(dict)
        for member in own:
            beyond = member.setting.baseline.layer if member.setting.baseline else None
            model = names.model[names.model_of[member.fit.representation]]
            found = {"conditional_bits": member.shown("conditional_bits", units)}
            lines[f"{model} beyond layer {beyond}"][layer_of(member)] = found
        if any(len(scores) > 1 for scores in lines.values()):
            curves, title = [Curve(*line) for line in lines.items()], names.title[data]
            panel = curves_panel(curves, "conditional_bits", {"nothing added": 0}, units)
            caption = f"What each layer adds to the baseline, on test. Data: {title}."
            name = f"conditional_by_layer {names.data[data]}"
            yield Chart(name, title, caption, [panel], model_labelled(names, [data]))
