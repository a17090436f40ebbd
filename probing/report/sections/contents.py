"""The page of some findings. A section is one function from the findings to a `Section`."""

from collections.abc import Callable

from probing.errors import InputError
from probing.findings.findings import Findings
from probing.findings.text import count
from probing.report import answers
from probing.report.document import DECODABLE_ONLY, Answer, Document, Section
from probing.report.notes import model_labelled
from probing.report.overview import overview
from probing.report.paper.criteria_section import criteria
from probing.report.paper.equations import truth
from probing.report.paper.training_section import training
from probing.report.sections.accounts import accounts, further_accounts
from probing.report.sections.amount import amount
from probing.report.sections.controls import baselines, beyond, breakdowns, controls, erasure
from probing.report.sections.errors import errors, trees
from probing.report.sections.layers import layers, mix, models
from probing.report.sections.lead import main_chart
from probing.report.sections.settings import methods, settings
from probing.report.sections.transfer import transfer

SECTIONS: list[Callable[[Findings], Section]] = [
    *(
        transfer,
        breakdowns,
        beyond,
        erasure,
        baselines,
        layers,
        mix,
        models,
        trees,
        truth,
        controls,
        amount,
    ),
    *(errors, criteria, training, settings),
]
_OF_GRIDS = {criteria, training, settings}  # these compare settings, of which a scan has one


def document(findings: Findings, source: str = "") -> Document:
    if not ((told := accounts(findings)) or findings.results):
        raise InputError("there are no results to report")
    verdict, *details = answers.sentences(findings)
    # A probe that is tested on other data is the same probe, so the sections tell of it once.
    probed = findings.on_own_data
    wanted = (each for each in SECTIONS if findings.has_grid or each not in _OF_GRIDS)
    if findings.suite:  # its own figure has the layers, and each paradigm's report has the rest
        wanted = (each for each in wanted if each not in (layers, models, amount))
    shown = [] if findings.has_own_lead else wanted
    sections = sorted((section(probed) for section in shown), key=lambda each: not each.leads)
    if told:  # its table takes the place of the probes' on the first screen
        probes = Section("Probes", "Where are the labels decodable?", "", [overview(findings)])
        sections = [*further_accounts(findings), *([] if findings.suite else [probes]), *sections]
    answer = Answer(
        verdict=verdict,
        findings=[*details, *(section.takeaway for section in sections if section.takeaway)],
        table=told[0].sheet if told else overview(findings),
        chart=main_chart(findings),
        warnings=findings.warnings,
        small_print=model_labelled(findings.names),
        flag=answers.flag(findings),
        limit=told[0].limit if told else DECODABLE_ONLY,
    )
    read = source or f"{count(len(findings.all), 'fit')}."
    return Document(answer, [*sections, methods(findings, read)])
