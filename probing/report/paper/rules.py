"""The paper's rules of thumb, and the slices of a grid on which they are tested and drawn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

from probing.core.measures import NEGLIGIBLE
from probing.core.solvers import is_stepped
from probing.core.spec import MLP, Fit, Probe
from probing.findings import Findings
from probing.findings.groups import Group, best
from probing.findings.intervals import Estimate, contrast
from probing.findings.measured import Measured
from probing.findings.names import budget_name, regime, shape_name
from probing.findings.text import count
from probing.grouping import Key, group_by

Factor = Literal["budget", "decay", "rate"]
PAPER_BUDGET = 24_000

_VALUE: dict[Factor, Callable[[Fit], float]] = {
    "budget": lambda fit: fit.max_steps or inf,
    "decay": lambda fit: fit.optimizer.weight_decay,
    "rate": lambda fit: fit.optimizer.lr,
}
Outcome = Literal["holds", "does not hold", "too uncertain", "never run"]
JUDGES = ("t_acc", "f_ent")
FAVOURITE = Probe(layers=1, width=40)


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


@dataclass(frozen=True)
class Rule:
    number: str
    claim: str
    factor: Factor  # of the figure that shows it
    needs: str
    claims_gain: bool = True  # or else that there is none worth having


STOPPING_EARLY = Rule(
    "1a",
    "Stopping before 24,000 steps harms a probe",
    "budget",
    "24,000 steps and a shorter budget",
)
TRAINING_LONGER = Rule(
    "1b",
    "Training for longer than 24,000 steps adds little",
    "budget",
    "24,000 steps and a longer budget",
    claims_gain=False,
)
SMALLER = Rule("2a", "Smaller probes are better on the whole", "rate", "two probe shapes")
EXCEPTION = Rule(
    "2b", "Yet one layer of 40 beats simpler probes", "rate", "1x40 and a simpler shape"
)
DECAY = Rule("3", "A little weight decay helps", "decay", "no decay and a decay of at most 0.1")
RULES = (STOPPING_EARLY, TRAINING_LONGER, SMALLER, EXCEPTION, DECAY)


@dataclass(frozen=True)
class RuleTest:
    rule: Rule
    criterion: str
    outcome: Outcome
    compared: str
    difference: Estimate | None  # on test, in accuracy or nats


@dataclass(frozen=True)
class _Arms:
    these: Sequence[Measured]
    those: Sequence[Measured]
    words: str


def rules_by_group(findings: Findings) -> dict[Group, list[RuleTest]]:
    """Test the rules on each main group of trained classifiers with controls."""
    return {
        group: list(_tested(group))
        for group in findings.main_groups
        if any(is_stepped(member.fit) for member in group.having("t_acc"))
    }


def _tested(group: Group) -> Iterator[RuleTest]:
    arms = _arms(group)
    for rule in RULES:
        for name in JUDGES:
            if not (found := arms.get(rule)):
                yield RuleTest(rule, name, "never run", f"needs {rule.needs}", None)
                continue
            gain = contrast(*([m.tally(name) for m in arm] for arm in (found.these, found.those)))
            yield RuleTest(rule, name, _outcome(rule, gain), found.words, gain)


def _outcome(rule: Rule, gain: Estimate) -> Outcome:
    if gain.low > (0 if rule.claims_gain else NEGLIGIBLE):
        return "holds" if rule.claims_gain else "does not hold"
    if gain.high < NEGLIGIBLE:
        return "does not hold" if rule.claims_gain else "holds"
    return "too uncertain"


def _arms(group: Group) -> dict[Rule, _Arms | None]:
    arms: dict[Rule, _Arms | None] = {}
    if budgets := sweep(group, "budget"):
        shortest, longest = budgets.values[0], budgets.values[-1]
        if shortest < PAPER_BUDGET:
            words = f"{PAPER_BUDGET:,} minus {budget_name(int(shortest))}"
            arms[STOPPING_EARLY] = _matched(budgets, PAPER_BUDGET, shortest, words)
        if longest > PAPER_BUDGET:
            words = f"{longest:,.0f} minus {budget_name(PAPER_BUDGET)}".replace("inf", "unlimited")
            arms[TRAINING_LONGER] = _matched(budgets, longest, PAPER_BUDGET, words)
    if (decays := sweep(group, "decay")) and (small := decays.values[1]) <= 0.1:
        arms[DECAY] = _matched(decays, small, 0, f"decay {small:g} minus none")

    fixed, tuned = shapes(group)
    ladder = sorted((p for p in tuned if p.target == MLP), key=lambda p: (p.width, p.layers))

    def across(these: Sequence[Probe], those: Sequence[Probe]) -> _Arms:
        words = " minus ".join(f"({', '.join(map(shape_name, arm))})" for arm in (these, those))
        return _Arms([tuned[p] for p in these], [tuned[p] for p in those], f"{words}; {fixed}")

    if half := len(ladder) // 2:
        arms[SMALLER] = across(ladder[:half], ladder[-half:])
    simpler = [probe for probe in ladder if probe.layers <= 1 and probe.width < FAVOURITE.width]
    if simpler and FAVOURITE in tuned:
        arms[EXCEPTION] = across([FAVOURITE], simpler)
    return arms


def _matched(found: Sweep, this: float, that: float, words: str) -> _Arms | None:
    """Return the settings at two values to compare, of the shapes that were tried at both."""
    lines = [line for line in found.lines.values() if this in line and that in line]
    words = f"{words}, over {count(len(lines), 'shape')}; {found.fixed}"
    return _Arms([at[this] for at in lines], [at[that] for at in lines], words) if lines else None
