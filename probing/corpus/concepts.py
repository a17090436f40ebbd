"""A caller's or a table's labels to erase."""

import logging
from typing import Any

import numpy as np

from probing.core.examples import Examples
from probing.core.spec import Erasure, content_hash
from probing.corpus.cells import cells
from probing.corpus.rows import Rows, is_categorical
from probing.errors import InputError

_MANY = 10

log = logging.getLogger(__name__)


def erasing(
    examples: Examples, values: Any, total: int, objective: str | None = None
) -> tuple[Examples, Erasure]:
    """`values` has a class or numbers for each of `total` rows, and may have gaps."""
    cells("erase", values, total, wide=True)
    try:
        rows = Rows.of(values, None, objective, gaps=True)
        rows.check_classes_recur()
    except InputError as error:
        advice = str(error).replace('use objective="numbers"', "standardise it first")
        raise InputError(f"erase: {advice}") from None
    if len(np.unique(rows.labels, axis=0)) < 2:
        raise InputError("erase has only one value, so there is nothing to erase")
    if rows.whole_numbers:
        log.warning(
            "erase has %d different whole numbers, which are erased as one measurement. To erase "
            "each as a class, make them categorical (for train.py, erase.objective=classes)",
            rows.whole_numbers,
        )
    elif (
        objective is None
        and not is_categorical(values)
        and len(rows.classes) > _MANY
        and {*map(type, rows.classes)} <= {int, float}
    ):
        log.warning(
            "erase has %d whole numbers, each erased as a class. If they measure something, "
            "standardise them first",
            len(rows.classes),
        )
    examples = examples.with_concept(rows.kept, rows.labels)
    name = getattr(values, "name", None)
    if hasattr(values, "columns"):
        name = "+".join(map(str, values.columns))
    return examples, Erasure(str(name or "the other labels"), content_hash(examples.concept))
