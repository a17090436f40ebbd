"""The paper's three rules of thumb (section 4.2), each put to the user's own results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from probing.core.measures import NEGLIGIBLE
from probing.core.solvers import is_stepped
from probing.core.spec import MLP, Probe
from probing.findings import Findings
from probing.findings.groups import Group
from probing.findings.intervals import Estimate, contrast
from probing.findings.measured import Measured
from probing.findings.names import budget_name, shape_name
from probing.findings.text import count
from probing.report.paper.sweeps import PAPER_BUDGET, Factor, Sweep, shapes, sweep

Outcome = Literal["holds", "does not hold", "too uncertain", "never run"]
JUDGES = ("t_acc", "f_ent")
FAVOURITE = Probe(layers=1, width=40)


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
