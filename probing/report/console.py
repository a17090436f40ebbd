"""What analyze.py prints."""

import pandas as pd

from probing.findings.findings import Findings
from probing.findings.standings import has_layers
from probing.findings.text import lines
from probing.report import notes
from probing.report.paper.agreement import ENOUGH_SETTINGS
from probing.report.paper.table_1 import ranked_groups, table_1
from probing.report.sheet import Cell, Sheet, Value
from probing.report.terminal import answer, warning_lines


def overview(findings: Findings) -> str:
    """The answer, the warnings and, where probes were compared, the paper's Table 1."""
    table = table_1(findings)
    enough = any(len(group.members) >= ENOUGH_SETTINGS for group in ranked_groups(findings))
    wanted = bool(table.rows) and (enough or not has_layers(findings.standings))
    parts = [
        answer(findings),
        warning_lines(findings.warnings),
        f"{lines([table.caption])}\n{table}" * wanted,
        lines(notes.cut_short(findings.results)),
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
