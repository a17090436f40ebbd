"""The objects that the calls return. Each presents the one `Findings` in the one way."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from probing.errors import InputError
from probing.files import expand_home
from probing.findings import Choice, Findings, Recommendation, analyse
from probing.findings.names import FILE
from probing.findings.standings import Verdict
from probing.findings.tables import beyond_table
from probing.findings.text import lines
from probing.report import answers
from probing.report.folder import write_alone, write_report
from probing.report.sections.contents import document
from probing.report.sections.lead import main_chart
from probing.report.terminal import summary, warning_lines

if TYPE_CHECKING:  # matplotlib is slow to import
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Answer:
    """What every call's result offers: sentences, warnings, a figure and a report."""

    _findings: Findings

    @property
    def warnings(self) -> list[str]:
        """Why these numbers may mislead. Empty for sound results on clean data."""
        return list(self._findings.warnings)

    def plot(self, ax: Any = None) -> "Figure":
        """Draw the main figure. A notebook shows it; elsewhere, call its `savefig`.

        Args:
            ax: your own matplotlib axes, to draw in with your own style. One takes the figure's
                first panel, and a list or array takes a panel each.
        """
        from probing.report.drawing import draw, draw_into, warn_of

        if (chart := main_chart(self._findings)) is None:
            raise InputError("no probe has scores, so there is nothing to draw")
        if ax is not None:
            return draw_into(chart, ax)
        figure = draw(chart)
        warn_of(figure.unwritten)
        return figure

    def report(self, path: str | Path) -> Path:
        """Write the report into a folder, or its page alone to a .html file. Return the page."""
        if (path := expand_home(path)).suffix == ".html":
            return write_alone(document(self._findings), path)
        return self._write_folder(path)

    def __repr__(self) -> str:
        parts = lines(answers.sentences(self._findings)), warning_lines(self.warnings)
        return "\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        from probing.report.page import fragment

        return fragment(document(self._findings))

    def _write_folder(self, folder: Path) -> Path:
        return write_report(self._findings, folder).page

    def _of_file(self, name: str) -> Self:
        """Return this answer with its data named after the file that they were read from."""
        found = self._findings
        noted = (replace(each, provenance={**each.provenance, FILE: name}) for each in found.all)
        own = analyse(noted, mistakes=found.mistakes, predictions=found.predictions)
        return replace(self, _findings=own)


class LayerAnswer(Answer):
    """An answer that rests on probes of layers."""

    @property
    def scores(self) -> pd.DataFrame:
        """One long table of test scores: a row for each data set, model, layer and measure.

        `value`, `low` and `high` are the score and its 95% interval. `of` says whose it is: a
        "layer" with its best probe, a scan's "whole choice", a baseline or a confound.
        """
        return self._findings.scores.copy()


class JudgedAnswer(LayerAnswer):
    """An answer with one verdict on its labels."""

    @property
    def decodable(self) -> bool:
        """Whether the verdict is "decodable"."""
        return self.verdict == "decodable"

    @property
    def verdict(self) -> Verdict:
        """The answer for the best representation: "decodable", "absent" or "inconclusive"."""
        return self._findings.main.verdict


class Evaluation(JudgedAnswer):
    """What `evaluate` or a sweep found. Every choice is made on dev and reported on test."""

    @property
    def p_value(self) -> float | None:
        """The p-value of a permutation test of the best probe, if its results hold one."""
        return self._findings.headline.p_value

    @property
    def fits(self) -> pd.DataFrame:
        """A table with a row for each fit."""
        return self._findings.fits.copy()

    @property
    def criteria(self) -> pd.DataFrame:
        """A table with a row for each setting and kind of control, with 95% intervals."""
        return self._findings.criteria.copy()

    @property
    def comparisons(self) -> pd.DataFrame:
        """Paired differences between the representations, if there were several."""
        return self._findings.comparisons.copy()

    @property
    def beyond(self) -> pd.DataFrame:
        """What the best representation adds to each confound, if a sweep had `beyond`."""
        return beyond_table(self._findings.main.scanned)

    @property
    def erasure(self) -> pd.DataFrame:
        """Paired differences of erased vectors from untouched and randomly erased ones."""
        return self._findings.erasure.copy()

    @property
    def recommendations(self) -> tuple[Recommendation, ...]:
        """What each kind of control says of the probe recommended for each representation."""
        return self._findings.recommendations

    @property
    def recommended(self) -> Choice:
        """The probe with the lowest dev loss, on the best representation: after any erasure."""
        if not self.recommendations:
            raise ValueError("every probe diverged; try a lower lr, and leave standardize on")
        leader = self._findings.leader
        return next(
            answer.recommended
            for answer in self.recommendations
            if answer.recommended.id == leader.setting.id
        )

    def __repr__(self) -> str:
        return summary(self._findings)
