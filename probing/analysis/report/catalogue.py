"""Every table that a report saves as CSV."""

from collections.abc import Iterator

import pandas as pd

from probing.analysis import tables
from probing.analysis.overview import overview
from probing.analysis.paper import equations
from probing.analysis.paper import tables as paper_tables
from probing.analysis.report.export import as_frame
from probing.analysis.study import Analysis
from probing.analysis.tables import Row, estimate_columns, frame, label_columns
from probing.measures import MEASURES


def all_tables(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """The first three are always there; the others only if they have rows."""
    groups, names, units = analysis.groups, analysis.names, analysis.units
    further = {
        "overview": overview_table(analysis),
        "recommendations": frame(_recommendation_rows(analysis)),
        "comparisons": analysis.comparisons,
        "ablation": analysis.ablation,
        "erasure": analysis.erasure,
        "agreement": paper_tables.agreement_table(groups, names),
        "id_lists": paper_tables.id_lists_table(groups, names),
        "rules": paper_tables.rules_table(analysis.findings, names, units),
        "information": frame(equations.information_rows(groups, names, units)),
        "truth": frame(equations.truth_rows(groups, names, units)),
        "regret": frame(equations.regret_rows(groups, names, units)),
        "labels": frame(_label_rows(analysis)),
        "confusion": analysis.confusion,
        "warnings": frame({"warning": line} for line in analysis.warnings),
        "missing": tables.missing_table(analysis.gaps, names),
    }
    return {
        "fits": analysis.fits,
        "criteria": analysis.criteria,
        "correlations": analysis.correlations,
    } | {name: table for name, table in further.items() if not table.empty}


def overview_table(analysis: Analysis) -> pd.DataFrame:
    return as_frame(overview(analysis, compact=False))


def _recommendation_rows(analysis: Analysis) -> Iterator[Row]:
    for group, answer in analysis.answers.items():
        for picker, choice in {"recommended": answer.recommended, **answer.picks}.items():
            row = tables.group_columns(group.first)
            row |= {"picked_by": picker, "id": choice.id, "probe": choice.name}
            row |= {"verdict": answer.verdict, "n": answer.settings, "loss_unit": analysis.units}
            for name, found in choice.test.items():
                row |= estimate_columns(MEASURES[name].column, found)
            row |= {"decodable": answer.decodable, "inflated": " ".join(choice.inflated)}
            row |= {"outcome": answer.outcome, "reason": answer.reason}
            yield row | label_columns(group.first, analysis.names)


def _label_rows(analysis: Analysis) -> Iterator[Row]:
    for data, summary in analysis.names.summaries.items():
        if summary.test.majority_accuracy is None:  # numbers
            continue
        counts = (split.label_counts for split in (summary.train, summary.dev, summary.test))
        for label, train, dev, test in zip(summary.classes, *counts, strict=True):
            row = {"data": analysis.names.data[data], "label": label}
            yield row | {"train": train, "dev": dev, "test": test}
