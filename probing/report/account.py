"""The one shape in which an intervention, a map or a monitor is told."""

from collections.abc import Sequence
from dataclasses import dataclass

from probing.report.chart import Chart
from probing.report.document import Block
from probing.report.sheet import Sheet


@dataclass(frozen=True)
class Account:
    subject: str  # the model and the data
    sentences: Sequence[str]  # the verdict first
    sheet: Sheet
    chart: Chart
    details: Sequence[Block]  # that the first screen has no room for
    method: str  # a paragraph for a paper
    shown_in_terminal: Sequence[Sheet] = ()  # of those details
    section: tuple[str, str] = "Use", "What did the intervention do?"  # that holds them
    limit: str = ""  # what it does not show
