"""What analyze.py prints."""

import pandas as pd

from probing.analysis import notes
from probing.analysis.paper.agreement import ENOUGH_SETTINGS
from probing.analysis.paper.table_1 import ranked_groups, table_1
from probing.analysis.sheet import Cell, Sheet, Value
from probing.analysis.standings import has_layers
from probing.analysis.study import Analysis
from probing.analysis.terminal import answer, warning_lines
from probing.analysis.text import lines


def overview(analysis: Analysis) -> str:
    """The answer, the warnings and, where probes were compared, the paper's Table 1."""
    table = table_1(analysis)
    enough = any(len(group.members) >= ENOUGH_SETTINGS for group in ranked_groups(analysis))
    wanted = bool(table.rows) and (enough or not has_layers(analysis.standings))
    parts = [
        answer(analysis),
        warning_lines(analysis.warnings),
        f"{lines([table.caption])}\n{table}" * wanted,
        lines(notes.cut_short(analysis.results)),
    ]
    return "\n\n".join(filter(None, parts))


def difference(table: pd.DataFrame) -> str:
    if not (records := table.to_dict("records")):
        return "These two settings have no measure in common."
    rows: list[list[Cell]] = [
        [
            r["measure"],
            r["measured_in"],
            Value(r["difference"], r["low"], r["high"], digits=4),
            r["note"],
        ]
        for r in records
    ]
    a, b = (
        f"{row[f'id_{side}']} ({row[side]}, {row[f'probe_{side}']}, {row[f'controls_{side}']})"
        for row in records[:1]
        for side in "ab"
    )
    sheet = Sheet(["measure", "in", "on test [paired 95% interval]", ""], rows, 2)
    return f"{lines([a, f'minus {b}'])}\n{sheet}"
