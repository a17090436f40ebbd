"""Whether the model uses what is decodable: ablations, interchanges and dose-responses."""

from probing.findings.findings import Findings
from probing.report import ablation, dose_response, interchange
from probing.report.account import Account
from probing.report.document import Block, Section, folds


def accounts(findings: Findings) -> list[Account]:
    """Tell each intervention. The first one leads the page."""
    names = findings.names
    return [
        *(ablation.account(each, names, findings.units) for each in findings.profiles),
        *(interchange.account(each, names) for each in findings.interchanges),
        *(dose_response.account(each, names) for each in findings.responses),
    ]


def use(findings: Findings) -> Section:
    parts: dict[str, list[Block]] = {}
    for at, each in enumerate(accounts(findings)):
        lead: list[Block] = [" ".join(each.sentences), each.chart, each.sheet] if at else []
        parts.setdefault(each.subject, []).extend([*lead, *each.details])
    return Section("Use", "What did the intervention do?", "", folds(parts))
