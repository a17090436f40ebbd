"""Whether the labels are still there once others are erased."""

from collections.abc import Iterator

from probing.analysis.erasures import RANDOM, UNTOUCHED
from probing.analysis.report.document import Section
from probing.analysis.report.sections.common import Row, score_cells, sheet_of
from probing.analysis.sheet import Value
from probing.analysis.study import Analysis
from probing.measures import per_nat

QUESTION = "Are the labels still there once others are erased?"
INTRO = (
    "LEACE removes all that a linear probe could read of the other labels. It is fitted on the "
    "training rows alone. Erasing as many random directions shows what any such loss costs."
)


def erasure(analysis: Analysis) -> Section:
    caption = "Test scores after erasure, and paired differences in information [95% interval]."
    return Section(
        "Erasure", QUESTION, INTRO, [sheet_of(analysis, "erasure", caption, _rows(analysis))]
    )


def _rows(analysis: Analysis) -> Iterator[Row]:
    titles = {UNTOUCHED: "less untouched", RANDOM: "less random erasure"}
    for each in analysis.erasures:
        for ours, rivals in each.by_layer():
            cells = score_cells(analysis, ours, [each.standing.score, "information"])
            for name, rival in rivals.items():
                gap = ours.minus(rival, "information") * per_nat(analysis.units)
                cells[titles[name]] = Value.of(gap)
            yield ours.fit, cells
