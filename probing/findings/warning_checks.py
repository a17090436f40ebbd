"""The single checks behind the warnings. Each returns a sentence if numbers may mislead."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from probing.core.measures import LossUnit, per_nat
from probing.core.records import OtherRows
from probing.core.solvers import SOLVERS
from probing.findings.measured import Measured
from probing.findings.scores import Evidence
from probing.findings.text import count, some

Facts = Mapping[str, float]
Confusion = Sequence[tuple[int, int, int]]
USUAL_SCALE = (0.01, 5.0)  # the root mean square of inputs that an MLP takes as they are
MOST_REPEATED = 0.1  # natural text repeats a few short sentences
FEWEST_EXAMPLES = 10
_LEAST_FALL = 0.001  # nats, which is the last digit that a score is printed with
MOSTLY_EXCESS = 0.25  # the share of the recommended probe's gain from which a mark is not enough


class WithScores(NamedTuple):
    """A warning whose scores differ from case to case. Several are told as one, with ranges."""

    template: str  # our own words alone, with {} for each score
    scores: tuple[float, ...]


Line = str | WithScores


def unlabelled(facts: Facts) -> str | None:
    parts = [
        f"{count(int(facts[name]), 'example')} with {why}"
        for name, why in (("ignored", "the label -100"), ("missing", "no label"))
        if facts.get(name)
    ]
    return f"left out as unlabelled: {' and '.join(parts)}." if parts else None


def read_as_numbers(facts: Facts) -> str | None:
    if not (distinct := int(facts.get("whole_numbers", 0))):
        return None
    return (
        f"the labels are {distinct:,} different whole numbers, so they were read as a measurement. "
        "If they name classes, use the objective classes."
    )


def repeated(facts: Facts) -> str | None:
    if (share := facts.get("repeated", 0)) <= MOST_REPEATED:
        return None
    return (
        f"{share:.0%} of the test examples are also in train, so the scores may show memory and "
        "not generalisation. Remove the repeats, or give equal inputs one group."
    )


def found_groups(facts: Facts) -> str | None:
    """Say which rows were kept together though the user gave no groups."""
    parts = []
    if copies := facts.get("copies"):
        parts.append(f"{copies:,.0f} rows are copies or near copies of others, in whole or in part")
    if run := facts.get("runs"):
        parts.append(f"neighbouring rows are alike, in runs of about {run:,.0f}")
    if not parts:
        return None
    drifts = " The inputs drift along the whole file, so only nearby rows were compared."
    return (
        f"{' and '.join(parts)}, so these were kept together as groups."
        f"{drifts if facts.get('drifts') else ''} Give your own groups if you have them. To "
        "turn this off, use groups=False in Python, --no-grouping in probing-scan, or "
        "corpus.find_groups=false in a sweep."
    )


def in_label_order(facts: Facts) -> str | None:
    if not facts.get("by_label"):
        return None
    return (
        "the rows are sorted by their label, and neighbours are more alike than it explains. If "
        "they were also collected in this order, the probe may read a drift in place of the label."
    )


def extreme_rows(facts: Facts) -> str | None:
    if not (share := facts.get("extreme")):
        return None
    return (
        f"about {share:.1%} of the vectors lie over 20 times as far out as is usual, and may "
        "spoil the probe. Check them, or leave out their labels."
    )


def dominant(scored: Measured, units: LossUnit) -> WithScores | None:
    if not (found := scored.test_scores("probing")[0].dominant):
        return None
    return WithScores(
        f"{'one test example' if found[0] < 0 else f'row {found[0]}'} alone moves the information, "
        f"which is {{}} {units} with it and {{}} without. Check its label and its input.",
        (scored.test["information"] * per_nat(units), found[1] * per_nat(units)),
    )


def inflated_gain(controlled: Sequence[Measured], units: LossUnit) -> WithScores | None:
    for member in filter(lambda member: member.inflated("f_ent"), controlled):
        if (excess := member.excess("f_ent")) > MOSTLY_EXCESS * member.test["f_ent"]:
            return WithScores(
                f"the control function does {{}} {units} worse than guessing from the prior, "
                "which inflates the information gain. Read information instead.",
                (excess * per_nat(units),),
            )
    return None


def shared_groups(facts: Facts) -> str | None:
    if not (share := facts.get("shared_groups")):
        return None
    return (
        f"{share:.0%} of the test examples have a group that another table trains on. Give the "
        "tables a split column on which they agree."
    )


def not_the_text(facts: Facts) -> str | None:
    if (share := facts.get("blank", 0)) > 0.01:
        return f"{share:.0%} of the words are in sentences of nothing but _, with no text."
    return None


def cut_words(facts: Facts) -> str | None:
    if (share := facts.get("cut", 0)) <= 0.1:
        return None
    return (
        f"{share:.0%} of the rows have a span that starts or ends inside a word. Offsets count "
        "characters from 0, and the end is not included."
    )


def badly_scaled(facts: Facts) -> str | None:
    """Warn of very large or small vectors that a probe reads without standardising."""
    if not (scale := facts.get("scale")) or USUAL_SCALE[0] <= scale <= USUAL_SCALE[1]:
        return None
    return (
        f"standardize was off, and the vectors' values are far from 1 in size (root mean square "
        f"{scale:.3g}), so a probe may fail on what is there."
    )


def too_few(evidence: Evidence) -> str | None:
    if evidence.groups < FEWEST_EXAMPLES:
        return f"the test set has only {count(evidence.groups, 'independent example')}."
    if not evidence.minority:
        return "the test set has only one class."
    if evidence.minority < FEWEST_EXAMPLES:
        few = count(int(evidence.minority), "example")
        return f"the test set has only {few} outside its largest class."
    return None


def in_transfer(rows: OtherRows) -> Iterator[str]:
    name, facts, summary = rows.name, rows.facts, rows.summary
    if facts["repeated"] > MOST_REPEATED:
        yield f"the probe was trained on {facts['repeated']:.0%} of the inputs of {name}."
    elif facts["shared_groups"]:
        yield (
            f"the probe was trained on the groups of {facts['shared_groups']:.0%} of the rows of "
            f"{name}, so its scores there may show memory of those groups."
        )
    if facts["missing"]:
        yield f"left out of {name} as unlabelled: {count(int(facts['missing']), 'example')}."
    if summary.untrained_labels:
        yield f"labels in {name} but not in training: {some(summary.untrained_labels)}."


def no_better(value: float, baseline: float, name: str, score: str) -> WithScores | None:
    if value > baseline + 1e-9:
        return None
    return WithScores(f"the probe does not beat {name}, whose {score} is {{}}.", (baseline,))


def no_better_than_the_mean(information: float) -> str | None:
    return "the probe does not beat guessing the training mean." if information <= 0 else None


def new_labels(labels: Sequence[str]) -> str | None:
    return f"labels in test but not in training: {some(labels)}." if labels else None


def measurement(classes: Sequence[str], confusion: Confusion) -> str | None:
    """Point out classes that may be a measurement, though their values alone did not show it.

    Numbers that name classes run from 0 or 1, and errors among them ignore their order.
    """
    try:
        values = [float(name) for name in classes]
    except ValueError:
        return None
    ordered = sorted(values)
    if len(values) < 10:
        return None
    are_ids = ordered[0] in (0, 1) and all(b - a == 1 for a, b in pairwise(ordered))
    if (len(values) < 20 or are_ids) and not _errs_by_little(values, confusion):
        return None
    return (
        f"the {len(values)} classes are numbers from {ordered[0]:g} to {ordered[-1]:g}. If they "
        'are a measurement, use objective="numbers" (for train.py, target.objective=numbers).'
    )


def _errs_by_little(values: Sequence[float], confusion: Confusion) -> bool:
    """Return whether wrong guesses lie far nearer to their own labels than to other labels."""
    errors = [(values[label], values[guess], n) for label, guess, n in confusion if label != guess]
    total = sum(n for _, _, n in errors)
    if total < 20 or len(errors) < 10:
        return False
    label_mean, guess_mean = (sum(e[side] * e[2] for e in errors) / total for side in (0, 1))
    covariance = sum((a - label_mean) * (b - guess_mean) * n for a, b, n in errors) / total
    squared = sum((a - b) ** 2 * n for a, b, n in errors) / total
    return squared < 0.3 * (squared + 2 * covariance)


def path_end(solver: str, dev_losses: Mapping[float, float], information: float) -> str | None:
    """Warn if the best strength is the first or last tried, and the loss was still falling."""
    strengths = sorted(dev_losses)
    best = min(strengths, key=dev_losses.__getitem__)
    if len(strengths) < 2 or best not in (strengths[0], strengths[-1]):
        return None
    lowest = best == strengths[0]
    fall = dev_losses[strengths[1 if lowest else -2]] - dev_losses[best]
    # Nothing lies beyond a probe that is as good as perfect, or one that has shrunk to the prior.
    is_slight = fall <= max(0.01 * min(information, 0.5), _LEAST_FALL)
    if 0 <= dev_losses[best] < 0.02 or information <= 0 or is_slight:
        return None
    name = SOLVERS[solver].strength
    return (
        f"the best {name}, {best:g}, is at the end of those tried, and the loss was still "
        f"falling. Try a {'smaller' if lowest else 'larger'} {name}."
    )
