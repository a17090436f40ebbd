"""What the sections' tables and sentences share."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from probing.core.measures import MEASURES
from probing.core.spec import Fit
from probing.findings.findings import Findings
from probing.findings.measured import Measured
from probing.findings.text import heading, with_interval
from probing.report.notes import model_labelled
from probing.report.sheet import INFLATED, Cell, Sheet, Value

SourceRow = tuple[Fit, Mapping[str, Cell]]  # the fit whose data and representation it is about


def sheet_of(
    findings: Findings, name: str, caption: str, rows: Iterable[SourceRow], labels: int = 0
) -> Sheet:
    """Make a table whose rows start with their data and model, and `labels` more such cells."""
    names, rows = findings.names, list(rows)
    cells = [{"data": names.short[f.data], "model": names.vectors(f), **own} for f, own in rows]
    caption += f" Labels: {names.target}." if names.target else ""
    remark = model_labelled(names, [fit.data for fit, _ in rows])
    return replace(Sheet.of(cells, 2 + labels, caption, name), remark=remark).compact()


def score_cells(findings: Findings, member: Measured, measures: Iterable[str]) -> dict[str, Cell]:
    """Return a table cell for each of these measures that a setting has."""
    cells: dict[str, Cell] = {}
    for name in (name for name in measures if name in member.test):
        title = heading(name, findings.units)
        title += f" (of {member.positive!r})" if MEASURES[name].detects else ""
        mark = INFLATED if member.inflated(name) else ""
        cells[title] = Value.of(member.shown(name, findings.units), mark)
    return cells


def scores_in_words(scored: Measured, measures: Iterable[str]) -> str:
    """List those of these measures that a setting has, each with its interval."""
    present = (name for name in measures if name in scored.test)
    return ", ".join(f"{MEASURES[n].title} {with_interval(scored.estimate(n))}" for n in present)
