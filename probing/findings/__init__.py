"""Scores, intervals, verdicts and warnings, as data. Nothing here needs torch or draws anything."""

from probing.findings.choice import Choice, Recommendation
from probing.findings.findings import Findings, analyse
from probing.findings.intervals import Estimate

__all__ = ["Choice", "Estimate", "Findings", "Recommendation", "analyse"]
