"""What the sections' tables share."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from probing.analysis.measured import Measured
from probing.analysis.notes import model_labelled
from probing.analysis.sheet import INFLATED, Cell, Sheet, Value
from probing.analysis.study import Analysis
from probing.analysis.text import heading
from probing.spec import Fit

Row = tuple[Fit, Mapping[str, Cell]]  # the fit whose data and representation it is about


def sheet_of(
    analysis: Analysis, name: str, caption: str, rows: Iterable[Row], labels: int = 0
) -> Sheet:
    """Each row starts with its data and representation, and then has `labels` more such cells."""
    names, rows = analysis.names, list(rows)
    cells = [{"data": names.short[f.data], "model": names.vectors(f), **own} for f, own in rows]
    caption += f" Labels: {names.target}." * bool(names.target)
    remark = model_labelled(names, [fit.data for fit, _ in rows])
    return replace(Sheet.of(cells, 2 + labels, caption, name), remark=remark).compact()


def score_cells(analysis: Analysis, member: Measured, measures: Iterable[str]) -> dict[str, Cell]:
    """Of those measures that it has."""
    return {
        heading(name, analysis.units): Value.of(
            member.shown(name, analysis.units), INFLATED * member.inflated(name)
        )
        for name in measures
        if name in member.test
    }
