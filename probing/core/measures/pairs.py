"""The score of pairs, and of questions with several answers: is the good text ranked first?"""

import numpy as np

from probing.core.contrasts import credits
from probing.core.examples import Ints
from probing.core.measures.measure import Computed, Measure, by_block, jackknife
from probing.core.objectives import Predictions


def pair_accuracy(scored: Predictions, blocks: Ints) -> Computed | None:
    if scored.items is None:
        return None
    won = credits(np.diff(scored.outputs.astype(np.float64))[:, 0], scored.labels, scored.items)
    sums = (by_block(each[:, None], blocks) for each in (won, scored.labels))
    return jackknife(np.divide, *sums, support=int(scored.labels.sum()))


MEASURES = (
    Measure(
        "pair_acc", "pair accuracy", "accuracy", 0, 1,
        objective="classes", compute=pair_accuracy, of_items=True,
    ),
)  # fmt: skip
