"""What erasing other labels costs a probe: beside untouched vectors, and random directions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from probing.findings.groups import equally_tuned
from probing.findings.intervals import Estimate
from probing.findings.measured import Measured
from probing.findings.standings import Standing
from probing.findings.text import with_interval

UNTOUCHED, RANDOM = "untouched", "random directions erased"
NO_EXPLANATION = (
    "Erasure also removes whatever goes with those labels, so this does not tell whether they "
    "explain the score; conditional probing does."
)


@dataclass(frozen=True, eq=False)
class Erased:
    """A model's probes with other labels erased, beside its untouched and randomly erased ones."""

    standing: Standing
    rivals: dict[str, Standing]  # those of UNTOUCHED and RANDOM that were run

    def differences(self) -> dict[str, Estimate]:
        """Return the paired differences in information from the rivals, each at its best layer."""
        return {name: self.standing.minus(rival) for name, rival in self.rivals.items()}

    def by_layer(self) -> Iterator[tuple[Measured, dict[str, Measured]]]:
        for vectors, group in self.standing.by_layer.items():
            others = {
                name: other
                for name, rival in self.rivals.items()
                for theirs, other in rival.by_layer.items()
                if theirs.untouched() == vectors.untouched()
            }
            ours, *rest = equally_tuned([group, *others.values()])
            yield ours, dict(zip(others, rest, strict=True))


def erasures_of(standings: Sequence[Standing]) -> Iterator[Erased]:
    for row in standings:
        if (erasure := row.model.erased) and not erasure.at_random:
            alike = [s for s in standings if s.data == row.data]
            alike = [s for s in alike if s.model.untouched() == row.model.untouched()]
            rivals = {
                RANDOM if other.model.erased else UNTOUCHED: other
                for other in alike
                if other is not row and replace(other.model.erased or erasure, seed=None) == erasure
            }
            yield Erased(row, {n: rivals[n] for n in (UNTOUCHED, RANDOM) if n in rivals})


def cost_sentence(erased: str, differences: dict[str, Estimate], units: str) -> str:
    """Say what an erasure costs, from the erased vectors' information less each rival's."""
    if not differences:
        return ""
    parts = []
    if UNTOUCHED in differences:
        parts.append(f"{with_interval(differences[UNTOUCHED] * -1)} {units} of information")
    if (gap := differences.get(RANDOM)) is not None:
        size, side = (gap, "less") if gap.value > 0 else (gap * -1, "more")
        parts.append(f"{with_interval(size)} {units} {side} than erasing as many random directions")
    clear = [each.high < 0 for each in differences.values()]
    verdict = "That is a clear loss" if all(clear) else "That is no clear loss"
    if any(clear) and gap is not None and gap.high >= 0:
        verdict += " beyond what any erasure of that size costs"
    return f"Erasing {erased} costs {', which is '.join(parts)}. {verdict}. {NO_EXPLANATION}"
