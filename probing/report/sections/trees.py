"""A few predicted trees, over the gold ones."""

from collections.abc import Iterator, Sequence

from probing.core.spec import Parse
from probing.findings.findings import Findings
from probing.findings.standings import Standing, by_data
from probing.report.chart import COLOURS, DASHES, GREY, Arcs, Chart, Look, Series
from probing.report.document import Section, folds
from probing.report.notes import model_labelled

INTRO = (
    "The predicted tree is the minimum spanning tree of the probe's distances. Punctuation is in "
    "neither tree. These are the first short test sentences, however well they went."
)


def trees(findings: Findings) -> Section:
    parts = {
        findings.names.title[data]: list(_charts(findings, rivals[0]))
        for data, rivals in by_data(findings.standings).items()
    }
    return Section("Trees", "What do its trees look like?", INTRO, folds(parts))


def _charts(findings: Findings, row: Standing) -> Iterator[Chart]:
    names, setting = findings.names, row.best.setting
    about, remark = names.source(setting), model_labelled(names, [row.data])
    for at, parse in enumerate(row.best.test_scores("probing")[0].parses, 1):
        right = [edge for edge in parse.predicted if edge in parse.gold]
        caption = f"{about}: {len(right)} of the {len(parse.gold)} gold edges are predicted."
        name = f"tree {at} {names.data[row.data]}"
        yield Chart(name, about, caption, [_arcs(parse, right)], remark)


def _arcs(parse: Parse, right: Sequence[tuple[int, int]]) -> Arcs:
    def series(label: str, look: Look, edges: Sequence[tuple[int, int]]) -> Series:
        return Series.exact(label, look, [start for start, _ in edges], [end for _, end in edges])

    wrong = [edge for edge in parse.predicted if edge not in right]
    predicted = [
        series("predicted, right", Look(COLOURS[0]), right),
        series("predicted, wrong", Look(COLOURS[1], dashes=DASHES[1]), wrong),
    ]
    return Arcs("", parse.words, predicted, [series("gold", Look(GREY), parse.gold)])
