"""How much of the labels is there, by further measures."""

from math import nan

from probing.analysis.comparisons import shortest_codes
from probing.analysis.names import recipe_name
from probing.analysis.report.document import Section
from probing.analysis.report.sections.common import Row, score_cells, sheet_of
from probing.analysis.scores import label_entropy
from probing.analysis.sheet import Sheet, Value
from probing.analysis.study import Analysis
from probing.analysis.text import joined
from probing.measures import MEASURES, per_nat


def amount(analysis: Analysis) -> Section:
    return Section("Scores", "How much?", "", [_scores(analysis), _codelength(analysis)])


def _scores(analysis: Analysis) -> Sheet:
    further = [name for name, measure in MEASURES.items() if measure.compute]
    rows: list[Row] = []
    for row in analysis.standings:
        cells = score_cells(analysis, row.best, [row.score, *further, "loss"])
        if row.score == "acc":
            entropy = label_entropy(row.best.setting.summary) * per_nat(analysis.units)
            cells[f"label entropy ({analysis.units})"] = Value(entropy)
        rows.append((row.best.fit, cells))
    caption = "Further test scores of the best probes [95% interval]."
    if any(row.score == "acc" for row in analysis.standings):
        caption += " The labels' entropy is all the information that there is to find."
    if ignored := {name for row in analysis.standings for name in row.data.f1_without}:
        caption += f" F1 leaves out {joined(sorted(ignored))} where that was asked for."
    return sheet_of(analysis, "scores", caption, rows)


def _codelength(analysis: Analysis) -> Sheet:
    rows: list[Row] = [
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
        for member in shortest_codes(analysis.groups)
    ]
    caption = "The shortest online code of the training labels, against a code with no probe."
    return sheet_of(analysis, "codelength", caption, rows, labels=2)
