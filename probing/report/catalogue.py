"""Every table that a report saves as CSV."""

from collections.abc import Callable, Iterator

import pandas as pd

from probing.core.measures import MEASURES
from probing.findings import tables
from probing.findings.findings import Findings
from probing.findings.maps import SiteMap
from probing.findings.tables import Row, estimate_columns, frame, label_columns
from probing.report.overview import overview
from probing.report.paper import equations, table_1
from probing.report.paper.rules import rules_by_group
from probing.report.sheet import as_frame


def all_tables(findings: Findings) -> dict[str, pd.DataFrame]:
    """Return the CSV tables by name: those that have rows, and three that every sweep has."""
    groups, names, units = findings.groups, findings.names, findings.units
    further = {
        "scores": findings.scores,
        "overview": overview_table(findings),
        "recommendations": frame(_recommendation_rows(findings)),
        "comparisons": findings.comparisons,
        "ablation": findings.ablation,
        "interchange": findings.interchange,
        "dose_response": findings.doses,
        "generations": findings.generations,
        "erasure": findings.erasure,
        "alarms": findings.monitors[0].table if findings.monitors else pd.DataFrame(),
        "sites": _of_maps(findings, lambda each: each.sites),
        "concentration": _of_maps(findings, lambda each: each.concentration),
        "agreement": table_1.agreement_table(groups, names),
        "id_lists": table_1.id_lists_table(groups, names),
        "rules": table_1.rules_table(rules_by_group(findings), names, units),
        "information": frame(equations.information_rows(groups, names, units)),
        "truth": frame(equations.truth_rows(groups, names, units)),
        "regret": frame(equations.regret_rows(groups, names, units)),
        "labels": frame(_label_rows(findings)),
        "confusion": findings.confusion,
        "warnings": frame({"warning": line} for line in findings.warnings),
        "missing": tables.missing_table(findings.gaps, names),
    }
    usual = {"fits": findings.fits} if findings.results else {}
    if not findings.has_own_lead:
        usual = {"fits": findings.fits, "criteria": findings.criteria}
        usual["correlations"] = table_1.correlations_table(groups, names)
    return usual | {name: table for name, table in further.items() if not table.empty}


def _of_maps(findings: Findings, table: Callable[[SiteMap], pd.DataFrame]) -> pd.DataFrame:
    """Join a table of every map. Where there are several, a column has each one's key."""
    if len(findings.maps) == 1:
        return table(findings.maps[0])
    keyed = [table(each).assign(key=each.result.fit.key) for each in findings.maps]
    return pd.concat([each for each in keyed if len(each)] or [pd.DataFrame()])


def overview_table(findings: Findings) -> pd.DataFrame:
    return as_frame(overview(findings, compact=False))


def _recommendation_rows(findings: Findings) -> Iterator[Row]:
    for group, answer in findings.answers.items():
        for picker, choice in {"recommended": answer.recommended, **answer.picks}.items():
            row = tables.group_columns(group.first)
            row |= {"picked_by": picker, "id": choice.id, "probe": choice.name}
            row |= {"verdict": answer.verdict, "n": answer.settings, "loss_unit": findings.units}
            for name, found in choice.test.items():
                row |= estimate_columns(MEASURES[name].column, found)
            row |= {"decodable": answer.decodable, "inflated": " ".join(choice.inflated)}
            row |= {"outcome": answer.outcome, "reason": answer.reason}
            yield row | label_columns(group.first, findings.names)


def _label_rows(findings: Findings) -> Iterator[Row]:
    for data, summary in findings.names.summaries.items():
        if summary.test.majority_accuracy is None:  # numbers
            continue
        counts = (split.label_counts for split in (summary.train, summary.dev, summary.test))
        for label, train, dev, test in zip(summary.classes, *counts, strict=True):
            row = {"data": findings.names.data[data], "label": label}
            yield row | {"train": train, "dev": dev, "test": test}
