"""The p-values of effects that are ranked among their controls, at several places together."""

import numpy as np

from probing.core.examples import Floats


def corrected_p_values(effects: Floats) -> Floats:
    """Return each place's p-value, allowing for all places (Westfall and Young's step-down max-T).

    Args:
        effects: [places, 1 + controls], with the real effect first. More is stronger.
    """
    # Effects are skewed, as squares are. Their roots are put on one scale for all places, in a way
    # that treats the real effect as one more control, so that its rank stays exact.
    roots = np.sign(effects) * np.sqrt(np.abs(effects))
    centred = roots - np.median(roots, axis=1, keepdims=True)
    scores = centred / np.maximum(np.abs(centred).mean(1, keepdims=True), 1e-300)
    order = np.argsort(-scores[:, 0], kind="stable")
    # A place competes with the controls at itself and at every place whose real effect is weaker.
    rivals = np.maximum.accumulate(scores[order][::-1])[::-1]
    found = np.empty(len(effects))
    found[order] = np.maximum.accumulate((rivals >= scores[order, :1] - 1e-9).mean(1))
    return found
