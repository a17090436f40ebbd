"""How much a probe gains on other data if its thresholds follow the classes there.

Its logits are moved and scaled until the classes' medians lie as they do on its own data. That
changes no ranking, only the thresholds. On data like its own it changes next to nothing, however
rare a class is, and whichever classes are missing.
"""

from dataclasses import replace

import numpy as np

from probing.core.examples import Floats, Ints, Labels
from probing.core.measures.by_class import macro_f1, micro_f1
from probing.core.objectives import Objective, Outputs, Predictions


def threshold_gain(objective: Objective, there: Predictions, at_home: Predictions) -> float | None:
    """Return the F1 that this adds: macro for classes, and micro for sets of labels.

    Numbers and trees have no thresholds. `at_home` are held-out rows of the probe's own data.
    """
    finite = np.isfinite(there.outputs).all() and np.isfinite(at_home.outputs).all()
    if objective.scales_labels or objective.of_sentences or not finite:
        return None
    width = at_home.outputs.shape[1]  # labels that only the other data have come after these
    if objective.exclusive:
        shared = np.setdiff1d(np.intersect1d(there.labels, at_home.labels), there.untrained)
        if len(shared) < 2:
            return 0.0
        there = there.of_rows(np.isin(there.labels, shared))
        others = np.setdiff1d(np.arange(there.outputs.shape[1]), shared)
        there = replace(there, f1_without=tuple(others.tolist()))
        ours, theirs = (_relative(each.outputs[:, :width], shared) for each in (there, at_home))
        outputs = np.full(there.outputs.shape, -np.inf)
        outputs[:, :width] = _as_at_home(ours, there.labels, theirs, at_home.labels, shared)
    else:
        outputs = there.outputs.astype(np.float64)
        for at in range(width):
            labels, home_labels = there.labels[:, at], at_home.labels[:, at]
            if len(sides := np.intersect1d(labels, home_labels)) == 2:
                home = at_home.outputs[:, [at]]
                outputs[:, [at]] = _as_at_home(outputs[:, [at]], labels, home, home_labels, sides)
    f1, one_block = macro_f1 if objective.exclusive else micro_f1, np.zeros(len(outputs), np.int64)
    before, after = f1(there, one_block), f1(replace(there, outputs=outputs), one_block)
    return round(after.value - before.value, 7) if before and after else 0.0


def _relative(logits: Outputs, classes: Ints) -> Floats:
    """Return logits [n, K] less each row's mean for some classes, as only differences count."""
    return np.asarray(logits - logits[:, classes].mean(1, keepdims=True, dtype=np.float64))


def _as_at_home(
    logits: Outputs, labels: Labels, home_logits: Outputs, home_labels: Labels, classes: Labels
) -> Floats:
    """Return logits [n, K] whose medians by class have the middle and the spread of home's."""
    ours, theirs = (
        np.array([np.median(values[own == each], 0) for each in classes])
        for values, own in ((logits, labels), (home_logits, home_labels))
    )
    spread, wanted = (np.linalg.norm(each - each.mean(0)) for each in (ours, theirs))
    return np.asarray((logits - ours.mean(0)) * (wanted / spread if spread else 1) + theirs.mean(0))
