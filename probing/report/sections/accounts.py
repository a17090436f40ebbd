"""What leads a page in place of a table of probes: interventions, maps, monitors and studies."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from probing.findings.findings import Findings
from probing.report import (
    ablation,
    dose_response,
    interchange,
    monitor,
    site_map,
    suite,
    transfer_study,
)
from probing.report.account import Account
from probing.report.document import Block, Section, folds

_TOLD: "WeakKeyDictionary[Findings, list[Account]]" = WeakKeyDictionary()


def accounts(findings: Findings) -> Sequence[Account]:
    """Tell each intervention, map and monitor, once for all who ask. The first leads the page."""
    if findings not in _TOLD:
        _TOLD[findings] = _accounts(findings)
    return _TOLD[findings]


def _accounts(findings: Findings) -> list[Account]:
    names = findings.names
    return [
        *(ablation.account(each, names, findings.units) for each in findings.profiles),
        *(interchange.account(each, names) for each in findings.interchanges),
        *(dose_response.account(each, names) for each in findings.responses),
        *(site_map.account(each, names, findings.units) for each in findings.maps),
        *(monitor.account(each, names) for each in findings.monitors),
        *([suite.account(findings.suite, names)] if findings.suite else []),
        *([transfer_study.account(findings.sources, names)] if findings.sources else []),
    ]


def further_accounts(findings: Findings) -> list[Section]:
    """Return what the first screen leaves of the first account, and all of the others."""
    sections: dict[tuple[str, str], dict[str, list[Block]]] = {}
    for at, each in enumerate(accounts(findings)):
        lead: list[Block] = [" ".join(each.sentences), each.chart, each.sheet] if at else []
        parts = sections.setdefault(each.section, {})
        parts.setdefault(each.subject, []).extend([*lead, *each.details])
    return [Section(*heading, "", folds(parts)) for heading, parts in sections.items()]
