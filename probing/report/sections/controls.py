"""What the score is beyond: controls, baselines, the words alone, a lower layer, other labels."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from probing.core.measures import per_nat
from probing.findings.erasures import RANDOM, UNTOUCHED
from probing.findings.findings import Findings
from probing.findings.groups import conditioned
from probing.findings.intervals import UNKNOWN
from probing.findings.names import is_callers, recipe_name
from probing.findings.scans import MODEL_ANSWER
from probing.findings.scores import scores_of
from probing.findings.standings import layer_of
from probing.findings.tables import form_columns
from probing.grouping import group_by
from probing.report.chart import Chart
from probing.report.document import Advice, Block, Section
from probing.report.exhibits import Curve, Scores, curves_panel
from probing.report.notes import model_labelled
from probing.report.overview import control_score
from probing.report.sections.common import SourceRow, score_cells, sheet_of
from probing.report.sheet import Cell, Sheet, Value

QUESTION = "Are the labels still there once others are erased?"
INTRO = (
    "LEACE removes all that a linear probe could read of the other labels. It is fitted on the "
    "training rows alone. Erasing as many random directions shows what any such loss costs."
)


def controls(findings: Findings) -> Section:
    intro = "A high score may come from the probe, or from the words alone, and not from the model."
    blocks = [_controls(findings), *_advice(findings), _forms(findings), _conditional(findings)]
    blocks += _conditional_charts(findings)
    return Section("Controls", "Beyond what?", intro, blocks)


def baselines(findings: Findings) -> Section:
    rows: list[SourceRow] = [
        (
            row.best.fit,
            {"baseline": name}
            | score_cells(findings, own, [row.score, "balanced_acc", "auroc", "mae", "information"])
            | {"the probe's lead": Value.of(row.scanned.lead(own) * per_nat(findings.units))},
        )
        for row in findings.standings
        if row.scanned
        for name, own in row.scanned.baselines.items()
    ]
    caption = (
        "The baselines on the same rows, and the probe's paired lead in information [95% interval]."
    )
    table = sheet_of(findings, "scan_baselines", caption, rows, labels=1)
    return Section("Baselines", "Beyond what?", "", [table])


def beyond(findings: Findings) -> Section:
    scale, units = per_nat(findings.units), findings.units
    rows: list[SourceRow] = [
        (
            row.best.fit,
            {
                "confound": name,
                f"alone ({units})": Value.of(each.alone.shown("information", units)),
                f"the vectors add ({units})": Value.of(each.added * scale),
                "p": Value(each.p_value),
                "verdict": each.verdict,
            },
        )
        for row in findings.standings
        if row.scanned
        for name, each in row.scanned.beyond.items()
    ]
    caption = "The information of each confound, and what the vectors add to it [95% interval]."
    table = sheet_of(findings, "beyond", caption, rows, labels=1)
    return Section("Confounds", "Do the vectors add to what else is known?", "", [table])


def breakdowns(findings: Findings) -> Section:
    rows: list[SourceRow] = [
        (
            row.best.fit,
            dict[str, Cell](column=column, value=value, rows=Value(own.rows, digits=0))
            | score_cells(findings, own.scores, [row.score, "auroc", "mae", "information"])
            | {MODEL_ANSWER: Value.of(own.answer.estimate(row.score) if own.answer else UNKNOWN)},
        )
        for row in findings.standings
        if row.scanned
        for column, parts in row.scanned.breakdowns.items()
        for value, own in parts.items()
    ]
    caption = "The held-out scores on the rows that have each value [95% interval]."
    table = sheet_of(findings, "scores_by", caption, rows, labels=2)
    return Section("Subsets", "On which rows does it work?", "", [table], leads=True)


def _controls(findings: Findings) -> Sheet:
    rows: list[SourceRow] = []
    for row in findings.standings:
        for member in row.controlled:
            cells: dict[str, Cell] = {"controls": findings.names.draw(member.setting.draw)}
            cells |= score_cells(findings, member, [row.score])
            cells["control task"] = Value(control_score(member))
            cells |= score_cells(findings, member, ["t_acc" if row.score == "acc" else "t_ent"])
            cells["random vectors"] = Value(control_score(member, "control_function"))
            rows.append((member.fit, cells | score_cells(findings, member, ["f_ent"])))
    caption = "The best probes beside their controls, on test [95% interval]."
    return sheet_of(findings, "controls", caption, rows, labels=1)


def _advice(findings: Findings) -> Iterator[Block]:
    """Type controls need word forms, and `evaluate` adds them whenever it has those."""
    units = {group.first.unit for group in findings.groups} - {None}
    worded = (row for row in findings.standings if "form lookup" in row.baselines)
    if units == {"token"} and not all(is_callers(row.data) for row in worded):
        text = "No probe can learn token controls, so they say little. For some that it can, add"
        yield Advice(text, "'task.unit=[token,type]'")


def _forms(findings: Findings) -> Sheet:
    rows: list[SourceRow] = []
    for row in (row for row in findings.standings if "form lookup" in row.baselines):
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
    return sheet_of(findings, "baselines", caption, rows)


def _conditional(findings: Findings) -> Sheet:
    rows: list[SourceRow] = [
        (
            member.fit,
            {"baseline": findings.names.layers(member.fit.data, [baseline])}
            | {"probe": recipe_name(member.fit)}
            | score_cells(findings, member, ["conditional_bits"]),
        )
        for member in conditioned(findings.groups)
        if (baseline := member.setting.baseline)
    ]
    caption = (
        "Conditional probing: what a layer adds to the baseline's information, per test example "
        "[95% interval], by the conditional probe with the lowest dev loss."
    )
    return sheet_of(findings, "conditional", caption, rows, labels=2)


def _conditional_charts(findings: Findings) -> Iterator[Chart]:
    names, units = findings.names, findings.units
    for data, own in group_by(conditioned(findings.groups), lambda m: m.fit.data).items():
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


def erasure(findings: Findings) -> Section:
    caption = "Test scores after erasure, and paired differences in information [95% interval]."
    return Section(
        "Erasure", QUESTION, INTRO, [sheet_of(findings, "erasure", caption, _rows(findings))]
    )


def _rows(findings: Findings) -> Iterator[SourceRow]:
    titles = {UNTOUCHED: "less untouched", RANDOM: "less random erasure"}
    for each in findings.erasures:
        for ours, rivals in each.by_layer():
            cells = score_cells(findings, ours, [each.standing.score, "information"])
            for name, rival in rivals.items():
                gap = ours.minus(rival, "information") * per_nat(findings.units)
                cells[titles[name]] = Value.of(gap)
            yield ours.fit, cells
