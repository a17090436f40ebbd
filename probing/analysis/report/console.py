"""What analyze.py prints."""

import pandas as pd

from probing.analysis import notes
from probing.analysis.paper.table_1 import NO_TABLE_1, table_1
from probing.analysis.report import sheets
from probing.analysis.study import Analysis
from probing.analysis.terminal import answer_lines, warning_lines


def overview(analysis: Analysis) -> str:
    """The answers, Table 1, the notes and the warnings."""
    table = table_1(analysis)
    parts = [
        answer_lines(analysis),
        f"Table 1. {table.caption}\n{table}" if table.rows else NO_TABLE_1,
        "\n".join(notes.model_labelled(analysis.names) + notes.cut_short(analysis.results)),
        warning_lines(analysis.warnings),
    ]
    return "\n\n".join(filter(None, parts))


def difference(table: pd.DataFrame) -> str:
    sheet = sheets.difference(table)
    return f"{sheet.caption}\n{sheet}"
