"""A sweep's transfer between data sets: where a probe keeps its ranking, loses it or inverts it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from probing.core.spec import Representation
from probing.findings.standings import Standing
from probing.findings.transfer import Transfer, TransferVerdict
from probing.grouping import group_by


@dataclass(frozen=True, eq=False)
class TransferSource:
    """One model's probe of one data set, with its scores there and on the others."""

    own: Standing | None  # None if it was tested only elsewhere
    others: Sequence[Standing]

    @property
    def first(self) -> Standing:
        return self.own or self.others[0]

    @property
    def model(self) -> Representation:
        return self.first.model

    @property
    def works(self) -> bool:
        """Whether there is something to transfer, as far as is known."""
        return self.own is None or self.own.decodable

    @cached_property
    def transfers(self) -> dict[Standing, Transfer]:
        """The probe on each of the other data sets."""
        here = self.own.best if self.own else None
        return {row: Transfer(row.best, here, self.works) for row in self.others}

    @property
    def verdicts(self) -> dict[Standing, TransferVerdict]:
        return {row: each.verdict for row, each in self.transfers.items()}


def sources_of(standings: Sequence[Standing]) -> list[TransferSource]:
    """Return the probes of a sweep with `test_on`. Any other sweep has none."""
    if not any(row.data.tested_on for row in standings):
        return []
    rows = (row for row in standings if not row.is_baseline)
    alike = group_by(rows, lambda row: (row.model, row.data.lang, row.data.target))
    return [
        TransferSource(
            next((row for row in own if not row.data.tested_on), None),
            [row for row in own if row.data.tested_on],
        )
        for own in alike.values()
    ]
