"""Telling whole numbers that measure something, such as years, from those that name classes."""

import math
from collections.abc import Sequence
from typing import Any

MANY = 20  # distinct values; ratings and scales have fewer
MANY_YEARS, YEARS = 10, range(1500, 2101)
LEAST_ID = 10**12  # from here on, a number is taken for an id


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
