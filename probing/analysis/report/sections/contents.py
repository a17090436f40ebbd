"""The page of an analysis. A section is one function from the analysis to a `Section`."""

from collections.abc import Callable

from probing.analysis import answers
from probing.analysis.notes import model_labelled
from probing.analysis.paper.criteria_section import criteria, many_settings, takeaway
from probing.analysis.paper.training_section import training
from probing.analysis.paper.truth_section import truth
from probing.analysis.report.document import Answer, Document, Section
from probing.analysis.report.sections.amount import amount
from probing.analysis.report.sections.controls import controls
from probing.analysis.report.sections.errors import errors
from probing.analysis.report.sections.layers import layers, models
from probing.analysis.report.sections.lead import main_chart
from probing.analysis.report.sections.settings import methods, settings
from probing.analysis.study import Analysis
from probing.analysis.text import count
from probing.errors import InputError

SECTIONS: list[Callable[[Analysis], Section]] = [
    *(layers, models, truth, controls, amount, errors, criteria, training, settings)
]


def document(analysis: Analysis, source: str = "") -> Document:
    if not analysis.results:
        raise InputError("there are no results to report")
    answer = Answer(
        verdict=answers.verdict(analysis),
        findings=[*answers.findings(analysis), *takeaway(analysis)],
        table=answers.overview(analysis),
        chart=main_chart(analysis),
        warnings=analysis.warnings,
        small_print=model_labelled(analysis.names),
        incomplete=bool(analysis.unfinished),
    )
    order = dict.fromkeys([*[criteria] * many_settings(analysis), *SECTIONS])
    read = source or f"{count(len(analysis.results), 'fit')}."
    return Document(answer, [*(section(analysis) for section in order), methods(analysis, read)])
