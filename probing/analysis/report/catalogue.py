"""Every table that a report saves as CSV."""

from collections.abc import Iterator

import pandas as pd

from probing.analysis import information, tables
from probing.analysis.measures import scale, unit_of
from probing.analysis.study import Analysis
from probing.analysis.tables import UNKNOWN, Row, estimate_columns, frame, label_columns


def all_tables(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """The first three are always there; the others only if they have rows."""
    groups, names, units = analysis.groups, analysis.names, analysis.units
    further = {
        "recommendations": frame(_recommendation_rows(analysis)),
        "comparisons": analysis.comparisons,
        "agreement": tables.agreement_table(groups, names),
        "id_lists": tables.id_lists_table(groups, names),
        "rules": frame(_rule_rows(analysis)),
        "information": frame(information.information_rows(groups, names, units)),
        "truth": frame(information.truth_rows(groups, names, units)),
        "regret": frame(information.regret_rows(groups, names, units)),
        "labels": frame(_label_rows(analysis)),
        "missing": tables.missing_table(analysis.gaps, names),
    }
    return {
        "fits": analysis.fits,
        "criteria": analysis.criteria,
        "correlations": analysis.correlations,
    } | {name: table for name, table in further.items() if not table.empty}


def _recommendation_rows(analysis: Analysis) -> Iterator[Row]:
    groups = (group for group in analysis.groups if group.having("loss"))
    for group, answer in zip(groups, analysis.recommendations, strict=True):
        for picker, choice in {"recommended": answer.recommended, **answer.picks}.items():
            row = tables.group_columns(group.first)
            row |= {"picked_by": picker, "id": choice.id, "probe": choice.name}
            row |= {"verdict": answer.verdict, "n": answer.settings, "loss_unit": analysis.units}
            for name, found in choice.test.items():
                row |= estimate_columns(tables.column_on_test(name), found)
            yield row | label_columns(group.first, analysis.names)


def _rule_rows(analysis: Analysis) -> Iterator[Row]:
    for group, findings in analysis.findings.items():
        for found in findings:
            difference = (found.difference or UNKNOWN) * scale(found.criterion, analysis.units)
            yield (
                tables.group_columns(group.first)
                | {"rule": found.rule.number, "claim": found.rule.claim}
                | {"criterion": found.criterion, "verdict": found.outcome}
                | estimate_columns("difference", difference)
                | {"measured_in": unit_of(found.criterion, analysis.units)}
                | {"compared": found.compared}
                | label_columns(group.first, analysis.names)
            )


def _label_rows(analysis: Analysis) -> Iterator[Row]:
    for data, summary in analysis.names.summaries.items():
        counts = (split.label_counts for split in (summary.train, summary.dev, summary.test))
        for label, train, dev, test in zip(summary.classes, *counts, strict=True):
            row = {"data": analysis.names.data[data], "label": label}
            yield row | {"train": train, "dev": dev, "test": test}
