"""How much a probe would gain on other data if its thresholds were set anew."""

import numpy as np

from probing.core.examples import Floats, Ints
from probing.core.objectives import Objective, Predictions


def threshold_gain(
    objective: Objective, there: Predictions, at_home: Predictions, prior: Floats
) -> float | None:
    """Return the balanced accuracy that new thresholds add there, beyond what they add at home.

    A probe is right to guess a rare class seldom, which costs balanced accuracy on any data. So
    its training `prior` [K] is first taken out of its logits. Numbers and trees have no thresholds.
    """
    if objective.scales_labels or objective.of_sentences:
        return None

    def gain(scored: Predictions) -> float:
        logits = scored.outputs.astype(np.float64) - prior[: scored.outputs.shape[1]]
        if not objective.exclusive:
            by_label = [*map(_of_two_classes, logits.T, scored.labels.T == 1)]
            return float(np.mean([each for each in by_label if each is not None] or 0))
        if logits.shape[1] == 2:
            return _of_two_classes(logits[:, 1] - logits[:, 0], scored.labels == 1) or 0.0
        return _of_many_classes(logits, scored.labels)

    if not (np.isfinite(there.outputs).all() and np.isfinite(at_home.outputs).all()):
        return None
    return round(gain(there) - max(gain(at_home), 0), 7)


def _of_two_classes(odds: Floats, positive: np.ndarray) -> float | None:
    """Return the balanced accuracy of the best threshold, less that of 0."""
    if positive.all() or not positive.any():
        return None
    cuts, sides = np.append(odds, 0), (np.sort(odds[side]) for side in (~positive, positive))
    passed, missed = (side.searchsorted(cuts, "right") / len(side) for side in sides)
    accuracy = (1 + passed - missed) / 2
    return float(accuracy.max() - accuracy[-1])


def _of_many_classes(logits: Floats, labels: Ints) -> float:
    """Return the balanced accuracy that centring the logits adds, with each class weighed alike."""
    weights = 1 / np.bincount(labels)[labels]
    weights /= weights.sum()
    centred, plain = (each.argmax(1) == labels for each in (logits - weights @ logits, logits))
    return float(weights @ centred - weights @ plain)
