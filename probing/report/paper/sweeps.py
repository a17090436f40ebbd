"""Slices of a group in which one thing varies, for the figures and the rules of thumb."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

from probing.core.solvers import is_stepped
from probing.core.spec import Fit, Probe
from probing.findings.groups import Group, best
from probing.findings.measured import Measured
from probing.findings.names import regime
from probing.grouping import Key, group_by

Factor = Literal["budget", "decay", "rate"]
PAPER_BUDGET = 24_000

_VALUE: dict[Factor, Callable[[Fit], float]] = {
    "budget": lambda fit: fit.max_steps or inf,
    "decay": lambda fit: fit.optimizer.weight_decay,
    "rate": lambda fit: fit.optimizer.lr,
}


@dataclass(frozen=True)
class Sweep:
    fixed: str  # what is held constant, in words
    lines: dict[Probe, dict[float, Measured]]  # by probe shape, then by the factor's value

    @property
    def values(self) -> list[float]:
        return sorted({value for line in self.lines.values() for value in line})


def sweep(group: Group, factor: Factor) -> Sweep | None:
    """Return the settings along a factor, or None if it never varies.

    Unless the rate is the factor, it is tuned on dev.
    """
    value = _VALUE[factor]

    def line(members: Sequence[Measured]) -> dict[float, Measured]:
        if factor == "rate":
            return {value(member.fit): member for member in members}
        return _tuned(members, value)

    for members in _regimes(group, factor):
        lines = {probe: line(of) for probe, of in group_by(members, _probe).items()}
        if any(len(line) > 1 for line in lines.values()):
            return Sweep(_fixed(members[0].fit, factor), lines)
    return None


def shapes(group: Group) -> tuple[str, dict[Probe, Measured]]:
    """Return one regime in words, and each probe shape in it at its best rate on dev."""
    for members in _regimes(group, "rate"):
        if len(tuned := _tuned(members, lambda fit: fit.probe)) > 1:
            return _fixed(members[0].fit, "rate"), tuned
    return "", {}


def _probe(member: Measured) -> Probe:
    return member.fit.probe


def _regimes(group: Group, factor: Factor) -> list[list[Measured]]:
    """Group the settings that differ only in shape, rate and `factor`.

    The paper's regime comes first, and then the larger ones.
    """

    def held(member: Measured) -> Fit:
        fit = member.fit
        decay = 0 if factor == "decay" else fit.optimizer.weight_decay
        return replace(
            fit.with_budget(PAPER_BUDGET) if factor == "budget" else fit,
            probe=Probe(),
            optimizer=replace(fit.optimizer, lr=1, weight_decay=decay),
        )

    regimes = group_by((m for m in group.having("acc") if is_stepped(m.fit)), held)

    def preference(fit: Fit) -> tuple[object, ...]:
        unusual = fit.optimizer.weight_decay > 0, fit.max_steps != PAPER_BUDGET
        return *unusual, -len(regimes[fit]), -_VALUE["budget"](fit)

    return [regimes[fit] for fit in sorted(regimes, key=preference)]


def _fixed(fit: Fit, factor: Factor) -> str:
    plain = ["no weight decay"] if factor != "decay" and not fit.optimizer.weight_decay else []
    return ", ".join(plain + regime(fit, decay=factor != "decay", budget=factor != "budget"))


def _tuned(members: Sequence[Measured], value: Callable[[Fit], Key]) -> dict[Key, Measured]:
    """Return each value's best setting by dev accuracy, among rates that were tried at all values.

    Otherwise a value would look better only because more rates were tried with it.
    """
    by_rate = group_by(members, lambda member: member.fit.optimizer.lr)
    covered = {rate: {value(member.fit) for member in found} for rate, found in by_rate.items()}
    widest = max(covered.values(), key=len)
    fair = [member for member in members if covered[member.fit.optimizer.lr] == widest]
    return {at: best(found, "acc") for at, found in group_by(fair, lambda m: value(m.fit)).items()}
