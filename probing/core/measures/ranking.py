"""Scores of how a probe ranks the examples, whatever its threshold."""

from collections.abc import Sequence
from math import hypot

import numpy as np

from probing.core.examples import Floats, Ints
from probing.core.measures.measure import Computed, Measure, column_mean, is_multilabel
from probing.core.objectives import Predictions

MAX_CLASSES = 100  # each takes a pass over all examples
FALSE_POSITIVES = 0.01


def log_odds(scored: Predictions) -> Floats:
    """Return the log odds of the second of two classes. Probabilities would round to 1, and tie."""
    return scored.ranked[:, 1].astype(np.float64) - scored.ranked[:, 0]


def below(ordered: np.ndarray, values: np.ndarray) -> Floats:
    """Return how many of some sorted scores lie below each value. A tie counts half."""
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2


def auroc_of(positives: np.ndarray, negatives: np.ndarray) -> float:
    """Return the chance that a positive scores above a negative, without an interval."""
    wins = below(np.sort(negatives), np.sort(positives)).sum()  # sorted values are found faster
    return float(wins / max(len(positives) * len(negatives), 1))


def auroc(scored: Predictions, blocks: Ints, without: Sequence[int] = ()) -> Computed | None:
    """Return the AUROC, averaged one against the rest for several labels or over two classes."""
    classes, several = scored.outputs.shape[1], is_multilabel(scored)
    counts = scored.labels.sum(0) if several else np.bincount(scored.labels)
    present = np.setdiff1d(np.flatnonzero((counts > 0) & (counts < len(blocks))), without)
    if classes > MAX_CLASSES or not len(present):
        return None
    if several:
        sides = [
            (scored.ranked[:, at].astype(np.float64), scored.labels[:, at] == 1) for at in present
        ]
    elif classes == 2:
        sides = [(log_odds(scored), scored.labels == 1)]
    else:
        from scipy import special  # not needed to name the measures

        log_q = special.log_softmax(scored.ranked.T.astype(np.float64), 0)
        sides = [(log_q[label], scored.labels == label) for label in present]
    wins, pairs = np.stack([_pairs(*side, blocks) for side in sides], -1)
    support = max(1, int(counts[present].min() * len(present) / 2))
    return column_mean(np.divide, wins, pairs, n=support)


def trained_auroc(scored: Predictions, blocks: Ints) -> Computed | None:
    """Return the AUROC without the classes that only other data have, which no probe could rank."""
    if not scored.untrained:
        return None
    if is_multilabel(scored):
        return auroc(scored, blocks, scored.untrained)
    known = ~np.isin(scored.labels, scored.untrained)
    if not (known.any() and (found := auroc(scored.of_rows(known), blocks[known]))):
        return None
    # Leaving out a block that has no such rows changes nothing.
    rest = np.full(blocks.max() + 1 - len(found.left_out), found.value)
    return found._replace(left_out=np.append(found.left_out, rest))


def _pairs(scores: Floats, positive: np.ndarray, blocks: Ints) -> Floats:
    """Count the pairs that a positive wins, and all pairs: [2, 1 + B], in all and less a block."""
    count, ranked = int(blocks.max()) + 1, np.sort(scores[positive])
    # Twice the positives below each example, a tie counting half. It orders pairs as scores do.
    place = (2 * below(ranked, scores)).astype(np.int64)
    top = 2 * len(ranked)
    ours, theirs = blocks[positive], blocks[~positive]
    positives, negatives = np.bincount(ours, minlength=count), np.bincount(theirs, minlength=count)

    by_negative = np.bincount(theirs, top - place[~positive], count) / 2
    at_place = np.bincount(place[~positive], minlength=top + 1)
    by_positive = np.bincount(ours, (at_place.cumsum() - at_place / 2)[place[positive]], count)
    keys = blocks * (top + 1) + place
    passed = below(np.sort(keys[positive]), keys[~positive])
    within = np.bincount(theirs, positives.cumsum()[theirs] - passed, count)

    wins = by_negative.sum() - np.append(0, by_negative + by_positive - within)
    pairs = (len(ours) - np.append(0, positives)) * (len(theirs) - np.append(0, negatives))
    return np.stack([wins, pairs])


def recall_at_false_positives(scored: Predictions, blocks: Ints) -> Computed | None:
    """Return the recall of the second class while at most 1% of the first is flagged.

    The threshold is a quantile, on which a jackknife fails. So the interval joins the binomial
    noise of the recall to the recall's range over the thresholds that the negatives allow.
    """
    if scored.outputs.shape[1] != 2 or len(np.unique(scored.labels)) < 2:
        return None
    from scipy import special

    scores = log_odds(scored)
    positives, negatives = scores[scored.labels == 1], np.sort(scores[scored.labels == 0])[::-1]

    def recall(flagged: int) -> float:
        threshold = np.concatenate([[np.inf], negatives, [-np.inf]])[flagged + 1]
        return float(np.mean(positives > threshold))

    value = recall(int(FALSE_POSITIVES * len(negatives)))
    chances = special.bdtr(np.arange(len(negatives) + 1), len(negatives), FALSE_POSITIVES)
    fewest, most = chances.searchsorted([0.025, 0.975]).tolist()
    least, greatest = binomial_interval(value, len(positives))
    low = value - hypot(value - least, value - recall(fewest - 1))
    high = value + hypot(greatest - value, recall(most) - value)
    return Computed(value, np.empty(0), len(positives), (max(low, 0.0), min(high, 1.0)))


def binomial_interval(share: float, trials: float) -> tuple[float, float]:
    """Return Clopper and Pearson's 95% interval of a share of some trials."""
    from scipy import special

    found, missed = share * trials, (1 - share) * trials
    low = special.betaincinv(found, missed + 1, 0.025) if found else 0.0
    high = special.betaincinv(found + 1, missed, 0.975) if missed else 1.0
    return float(low), float(high)


MEASURES = (
    Measure("auroc", "AUROC", "", 0, 1, objective=("classes", "multilabel"), compute=auroc),
    Measure(
        "trained_auroc", "AUROC of the trained labels", "", 0, 1,
        objective=("classes", "multilabel"), compute=trained_auroc,
    ),
    Measure(
        "recall_at_1pct_fpr", "recall at 1% false positives", "", 0, 1,
        objective="classes", compute=recall_at_false_positives, detects=True,
    ),
)  # fmt: skip
