"""What becomes of a probe on other data, in the words that scans and sweeps share."""

from probing.findings.intervals import SIGNIFICANT, Estimate
from probing.findings.measured import Measured
from probing.findings.text import with_interval
from probing.findings.transfer import Transfer, can_set_threshold
from probing.report.sections.common import scores_in_words

QUESTION = "Does it carry over to other data?"
_RECALL = "recall_at_1pct_fpr"
_MEASURES = "acc", "pair_acc", "micro_f1", "auroc", "trained_auroc", _RECALL, "r2", "correlation"
_VERDICTS = {
    "holds": "it holds",
    "fails": "it fails",
    "shifted": "the ranking holds, but the threshold has shifted",
    "inverts": "the direction inverts",
    "unclear": "it is unclear whether it holds",
    "only negatives": "there is only one class to score",
    "only positives": "there is only one class to score",
}


def in_words(found: Transfer) -> str:
    """Return a verdict as a clause."""
    if found.verdict == "holds" and not found.has_checked_threshold:
        return "the ranking holds"
    said = _VERDICTS[found.verdict]
    return said.replace("threshold", "offset or scale") if "r2" in found.there.test else said


def worth_showing(scored: Measured) -> list[str]:
    """Return the measures of a transfer. Recall at a threshold that cannot be set is left out."""
    return [name for name in _MEASURES if name != _RECALL or can_set_threshold(scored)]


def sentence(name: str, found: Transfer) -> str:
    """Say how a probe does on the data of this name."""
    if (flagged := found.flagged) is not None:
        return _of_one_class(name, found, flagged)
    there, ranking, verdict = found.there, found.ranking, in_words(found)
    shown = scores_in_words(there, worth_showing(there))
    shown = shown.replace("recall at", f"recall of {there.positive!r} at")
    if found.verdict == "holds" and found.is_weaker:
        verdict += ", but more weakly"
    if not found.works:
        verdict = "there is no verdict, since the probe is not shown to work on its own data"
    elif ranking and (p_value := found.p_value or 0) > SIGNIFICANT:
        shown += (
            f". Probes of shuffled labels can stray as far from chance there (p = {p_value:.2g})"
        )
    return f"On {name}, {verdict}: {shown}."


def _of_one_class(name: str, found: Transfer, flagged: Estimate) -> str:
    classes, all_positive = found.there.setting.summary.classes, found.verdict == "only positives"
    said = f"On {name}, where all rows are “{classes[all_positive]}”, "
    if not found.there.positive:
        return f"{said}a share of {with_interval(flagged)} is taken for “{classes[1]}”."
    if all_positive:
        return f"{said}the recall is {with_interval(flagged)} at a probability of 0.5."
    return (
        f"{said}the false-alarm rate is {with_interval(flagged)} at a probability of 0.5. A "
        "monitor sets the threshold for a rate that you choose."
    )
