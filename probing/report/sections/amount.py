"""How much of the labels is there, by further measures."""

from math import nan

from probing.core.measures import MEASURES, per_nat
from probing.findings.findings import Findings
from probing.findings.groups import shortest_codes
from probing.findings.names import recipe_name
from probing.findings.scores import label_entropy
from probing.findings.text import joined
from probing.report.document import Section
from probing.report.sections.common import SourceRow, score_cells, sheet_of
from probing.report.sheet import Sheet, Value


def amount(findings: Findings) -> Section:
    return Section("Scores", "How much?", "", [_scores(findings), _codelength(findings)])


def _scores(findings: Findings) -> Sheet:
    further = [name for name, measure in MEASURES.items() if measure.compute]
    rows: list[SourceRow] = []
    for row in findings.standings:
        cells = score_cells(findings, row.best, [row.score, *further, "loss"])
        if row.score == "acc":
            entropy = label_entropy(row.best.setting.summary) * per_nat(findings.units)
            cells[f"label entropy ({findings.units})"] = Value(entropy)
        rows.append((row.best.fit, cells))
    caption = "Further test scores of the best probes [95% interval]."
    if any(row.score == "acc" for row in findings.standings):
        caption += " The labels' entropy is all the information that there is to find."
    if ignored := {name for row in findings.standings for name in row.data.f1_without}:
        caption += f" F1 leaves out {joined(sorted(ignored))} where that was asked for."
    return sheet_of(findings, "scores", caption, rows)


def _codelength(findings: Findings) -> Sheet:
    rows: list[SourceRow] = [
        (
            member.fit,
            {
                "probe": recipe_name(member.fit),
                "task seed": str(member.setting.task_seed),
                "bits": Value(member.codelength, digits=0),
                "bits saved": Value(member.bits_saved, digits=0),
                "compression": Value(member.test.get("compression", nan), digits=2),
            },
        )
        for member in shortest_codes(findings.groups)
    ]
    caption = "The shortest online code of the training labels, against a code with no probe."
    return sheet_of(findings, "codelength", caption, rows, labels=2)
