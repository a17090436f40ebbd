"""What the values of a column of labels mean: no label, a measurement, or a misspelt class."""

import logging
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from probing.core.examples import Labels
from probing.core.objectives.label_sets import SEPARATOR

IGNORED = -100
MANY = 20  # distinct values; ratings and scales have fewer
MANY_YEARS, YEARS = 10, range(1500, 2101)
LEAST_ID = 10**12  # from here on, a number is taken for an id
log = logging.getLogger(__name__)

_NAMED = 6
_RARE = 0.05  # of the examples


def marks_ignored(labels: Iterable[Any]) -> bool:
    """Return whether -100 means "no label". Among other negative numbers it is a value."""
    negative = {label for label in labels if isinstance(label, int | float) and label < 0}
    return negative == {IGNORED}


def is_measurement(values: Sequence[Any]) -> bool:
    """Return whether these labels are whole numbers that plainly are no classes.

    Class ids are counted from -1, 0 or 1, and codes such as token ids recur although they lie far
    apart. A measurement has many values, which either fill their range or hardly recur.
    """
    if not all(type(v) is int or (type(v) is float and v.is_integer()) for v in values):
        return False
    distinct = sorted(map(int, set(values)))
    if len(distinct) >= MANY_YEARS and distinct[0] in YEARS and distinct[-1] in YEARS:
        return True
    if len(distinct) < MANY or distinct[-1] >= LEAST_ID:
        return False
    step = math.gcd(*(value - distinct[0] for value in distinct))
    counted = distinct[0] in (-1, 0, 1) and step == 1
    if len(distinct) > len(values) / 2:  # too many for classes, unless they number the rows
        return not (counted and len(distinct) > distinct[-1] / 2)
    middle = distinct[len(distinct) // 10 : -(len(distinct) // 10)]  # the tails are sparse
    return not counted and len(middle) > (middle[-1] - middle[0]) / step / 2


def warn_of_strays(subject: str, classes: Sequence[Any], labels: Labels) -> None:
    """Warn of classes that look like misspellings, combinations, or words among numbers."""
    names = [str(each) for each in classes]
    spellings = Counter(map(_plain, names))
    if alike := [name for name in names if spellings[_plain(name)] > 1]:
        log.warning(
            "%s: %d labels differ only in case, spacing, a final period or their Unicode form, yet "
            "are separate classes: %a",
            *(subject, len(alike), alike[:_NAMED]),
        )
    parts = [c.split(SEPARATOR) if isinstance(c, str) else c for c in classes]
    sets = [{*each} for each in parts if isinstance(each, list | tuple)]
    alone = {label for each in sets if len(each) == 1 for label in each}
    if sum(len(each) > 1 and each <= alone for each in sets) > len(sets) / 4:
        log.warning(
            "%s: each combination of labels is one class; to score them one by one, use the "
            "objective multilabel",
            subject,
        )
    words = [
        at for at, name in enumerate(names) if not re.fullmatch(r"-?[0-9.]+|(?i:true|false)", name)
    ]
    if words and not alike and np.isin(labels, words).mean() <= _RARE:
        strays = [names[at] for at in words[:_NAMED]]
        log.warning("%s: among numbers or flags, these are classes too: %a", subject, strays)


def _plain(name: str) -> str:
    plain = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<=\w)\.$", "", plain)
