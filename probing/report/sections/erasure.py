"""Whether the labels are still there once others are erased."""

from collections.abc import Iterator

from probing.core.measures import per_nat
from probing.findings.erasures import RANDOM, UNTOUCHED
from probing.findings.findings import Findings
from probing.report.document import Section
from probing.report.sections.common import Row, score_cells, sheet_of
from probing.report.sheet import Value

QUESTION = "Are the labels still there once others are erased?"
INTRO = (
    "LEACE removes all that a linear probe could read of the other labels. It is fitted on the "
    "training rows alone. Erasing as many random directions shows what any such loss costs."
)


def erasure(findings: Findings) -> Section:
    caption = "Test scores after erasure, and paired differences in information [95% interval]."
    return Section(
        "Erasure", QUESTION, INTRO, [sheet_of(findings, "erasure", caption, _rows(findings))]
    )


def _rows(findings: Findings) -> Iterator[Row]:
    titles = {UNTOUCHED: "less untouched", RANDOM: "less random erasure"}
    for each in findings.erasures:
        for ours, rivals in each.by_layer():
            cells = score_cells(findings, ours, [each.standing.score, "information"])
            for name, rival in rivals.items():
                gap = ours.minus(rival, "information") * per_nat(findings.units)
                cells[titles[name]] = Value.of(gap)
            yield ours.fit, cells
