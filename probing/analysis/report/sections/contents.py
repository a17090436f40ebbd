"""The page of an analysis. A section is one function from the analysis to a `Section`."""

from collections.abc import Callable

from probing.analysis import answers
from probing.analysis.notes import model_labelled
from probing.analysis.overview import overview
from probing.analysis.paper.criteria_section import criteria
from probing.analysis.paper.training_section import training
from probing.analysis.paper.truth_section import truth
from probing.analysis.report.document import DECODABLE_ONLY, Answer, Document, Section
from probing.analysis.report.sections.amount import amount
from probing.analysis.report.sections.controls import controls
from probing.analysis.report.sections.erasure import erasure
from probing.analysis.report.sections.errors import errors
from probing.analysis.report.sections.layers import layers, models
from probing.analysis.report.sections.lead import main_chart
from probing.analysis.report.sections.mix import mix
from probing.analysis.report.sections.settings import methods, settings
from probing.analysis.report.sections.transfer import transfer
from probing.analysis.report.sections.trees import trees
from probing.analysis.report.sections.use import use, use_chart
from probing.analysis.study import Analysis
from probing.analysis.text import count
from probing.errors import InputError

SECTIONS: list[Callable[[Analysis], Section]] = [
    *(use, transfer, erasure, layers, mix, models, trees, truth, controls, amount, errors),
    *(criteria, training, settings),
]


def document(analysis: Analysis, source: str = "") -> Document:
    if not ((ablated := analysis.profiles) or analysis.results):
        raise InputError("there are no results to report")
    verdict, *findings = answers.sentences(analysis)
    sections = sorted((section(analysis) for section in SECTIONS), key=lambda each: not each.leads)
    answer = Answer(
        verdict=verdict,
        findings=[*findings, *(section.takeaway for section in sections if section.takeaway)],
        table=overview(analysis),
        chart=use_chart(analysis, ablated[0]) if ablated else main_chart(analysis),
        warnings=analysis.warnings,
        small_print=model_labelled(analysis.names),
        flag=answers.flag(analysis),
        limit="" if ablated else DECODABLE_ONLY,
    )
    read = source or f"{count(len(analysis.results) + len(analysis.ablations), 'fit')}."
    return Document(answer, [*sections, methods(analysis, read)])
