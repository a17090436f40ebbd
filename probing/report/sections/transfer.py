"""Whether a scan's probe holds on the other data that it was tested on."""

from math import isnan, nan

from probing.core.measures import MEASURES
from probing.findings.findings import Findings
from probing.findings.measured import Measured
from probing.findings.standings import Standing
from probing.findings.tables import confusion_rows
from probing.findings.text import BLANK, number
from probing.findings.transfer import RANKING, chance_of
from probing.report.chart import Chart, Matrix, Tile
from probing.report.document import Block, Fold, Section
from probing.report.exhibits import confusion_blocks
from probing.report.sections.common import score_cells
from probing.report.sheet import Sheet, Value
from probing.report.transfer import QUESTION, worth_showing

INTRO = "The probe and its layer are chosen within the data that it was trained on."


def transfer(findings: Findings) -> Section:
    scanned = [block for row in findings.standings for block in _of_scan(findings, row)]
    return Section("Transfer", QUESTION, INTRO, scanned, leads=True)


def _of_scan(findings: Findings, row: Standing) -> list[Block]:
    """Return a figure and a table of a scan's best probe on each of its transfer sets."""
    if not (row.scanned and row.scanned.transfer):
        return []
    sets = [("its own data", row.best, BLANK)]
    sets += [(name, each.there, each.verdict) for name, each in row.scanned.transfer.items()]
    rows = [
        {"tested on": name, "verdict": verdict}
        | {"rows": Value(own.test_rows, digits=0)}
        | score_cells(findings, own, [*worth_showing(own), "balanced_acc", "information"])
        for name, own, verdict in sets
    ]
    chance = {"balanced_acc": 1 / len(row.best.setting.summary.classes), "r2": 0.0}
    chance |= {name: chance_of(row.best, name) for name in RANKING}
    shown = [name for name in chance if name in row.best.test]
    tiles = {
        (at, column): Tile(value, (value - chance[name]) / (1 - chance[name]), number(value, 2))
        for at, (_, own, _) in enumerate(sets)
        for column, name in enumerate(shown)
        if not isnan(value := own.test.get(name, nan))
    }
    axes = [name for name, *_ in sets], [MEASURES[name].title for name in shown]
    matrix = Matrix("Blue is above chance, orange below", "", "tested on", *axes, tiles)
    name, title = f"transfer {findings.names.data[row.data]}", findings.names.title[row.data]
    caption = f"The best probe of {title} on each data set"
    return [
        Chart(name, "Transfer", f"{caption}.", [matrix] if tiles else []),
        Sheet.of(rows, 1, f"{caption} [95% interval].", name),
        *(
            Fold(f"The errors on {other}", blocks)
            for other, each in row.scanned.transfer.items()
            if (blocks := _errors(findings, each.there, other, f"{name} {other}"))
        ),
    ]


def _errors(findings: Findings, scored: Measured, about: str, name: str) -> list[Block]:
    rows = confusion_rows(scored, findings.names)
    cells = {(row["label"], row["predicted"]): row["count"] for row in rows}
    return confusion_blocks(cells, about, name) if cells else []
