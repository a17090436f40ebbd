"""From stored results to criteria, intervals, choices and a report. Nothing here needs torch."""

from probing.analysis.choice import Choice, Recommendation
from probing.analysis.intervals import Estimate
from probing.analysis.report.folder import Report, write_report
from probing.analysis.study import Analysis, analyse
from probing.analysis.terminal import summary, summary_table

__all__ = [
    "Analysis",
    "Choice",
    "Estimate",
    "Recommendation",
    "Report",
    "analyse",
    "summary",
    "summary_table",
    "write_report",
]
