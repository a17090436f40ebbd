"""Whether a probe that was trained on some data holds on others."""

from collections.abc import Sequence

from probing.findings.findings import Findings
from probing.findings.names import corpus_name, target_name
from probing.findings.standings import Standing
from probing.findings.text import heading, number
from probing.grouping import group_by
from probing.report.chart import Chart, Matrix, Tile
from probing.report.document import Section
from probing.report.notes import model_labelled

QUESTION = "Does it carry over to other data?"
INTRO = "The probe and its layer are chosen on the dev split of the data that it was trained on."


def transfer(findings: Findings) -> Section:
    alike = group_by(findings.standings, lambda row: (row.model, row.data.target, row.score))
    # Data of one name, such as two cuts of a corpus, would share a cell. Tables still have them.
    distinct = [own for own in alike.values() if len({*map(_cell, own)}) == len(own)]
    charts = [_chart(findings, own) for own in distinct if any(r.data.tested_on for r in own)]
    return Section("Transfer", QUESTION, INTRO, charts, leads=True)


def _cell(row: Standing) -> tuple[str, str]:
    return row.data.lang, row.data.tested_on or row.data.lang


def _chart(findings: Findings, rows: Sequence[Standing]) -> Chart:
    names, first = findings.names, rows[0]
    about = f"{names.model[first.model]}, {target_name(first.data)}"
    ranked = all("auroc" in row.best.test for row in rows)
    panels = [_matrix(rows, name) for name in [first.score, *["auroc"] * ranked]]
    caption = f"{about}: test scores. Blue is above what needs no vectors, and orange is below."
    remark = model_labelled(names, [row.data for row in rows])
    return Chart(f"transfer {about}", about, caption, panels, remark)


def _matrix(rows: Sequence[Standing], name: str) -> Matrix:
    cells = {_cell(row): row for row in rows}
    trained, tested = (sorted(set(side)) for side in zip(*cells, strict=True))
    tiles = {}
    for (source, goal), row in cells.items():
        value = row.best.test[name]
        chance = 0.5 if name == "auroc" else next(iter(row.baselines.values()), 0)
        shade = (value - chance) / (1 - chance or 1)
        tiles[trained.index(source), tested.index(goal)] = Tile(value, shade, number(value, 2))
    sources, goals = [*map(corpus_name, trained)], [*map(corpus_name, tested)]
    return Matrix(heading(name, "nats"), "tested on", "trained on", sources, goals, tiles)
