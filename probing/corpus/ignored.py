"""The label -100, by which torch and transformers mean that there is none."""

from collections.abc import Iterable
from typing import Any

IGNORED = -100


def marks_ignored(labels: Iterable[Any]) -> bool:
    """Whether -100 occurs as that mark: among other negative numbers it is a value like them."""
    negative = {label for label in labels if isinstance(label, int | float) and label < 0}
    return negative == {IGNORED}
