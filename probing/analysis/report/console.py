"""What analyze.py prints."""

import pandas as pd

from probing.analysis import notes
from probing.analysis.choice import heading
from probing.analysis.report import sheets
from probing.analysis.study import Analysis

MAX_ANSWERS = 12


def overview(analysis: Analysis) -> str:
    """Table 1, the recommended probes and the warnings."""
    names = analysis.names
    table = sheets.table_1(analysis)
    parts = [f"Table 1. {table.caption}\n{table}" if table.rows else sheets.NO_TABLE_1]
    answers = [
        f"  {heading(answer, names)}\n    {answer.recommended.name} (id {answer.recommended.id}). "
        f"{answer.verdict.capitalize()}: {answer.reason[0].lower()}{answer.reason[1:]}"
        for answer in list(analysis.headline.values())[:MAX_ANSWERS]
    ]
    if len(analysis.recommendations) > len(answers):
        answers.append("  The rest are in recommendations.csv.")
    if answers:
        parts.append("\n".join(["Recommended probes, chosen on dev:", *answers]))
    lines = notes.model_labelled(names) + notes.warnings(analysis.results, analysis.gaps, names)
    return "\n\n".join(filter(None, [*parts, "\n".join(lines)]))


def difference(table: pd.DataFrame) -> str:
    sheet = sheets.difference(table)
    return f"{sheet.caption}\n{sheet}"
