"""Labels that make a class of their own, though they were probably not meant to."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from probing.core.examples import Labels
from probing.core.objectives.label_sets import SEPARATOR

log = logging.getLogger(__name__)

_NAMED = 6
_RARE = 0.05  # of the examples


def warn_of_strays(subject: str, classes: Sequence[Any], labels: Labels) -> None:
    """`labels` holds each example's number among the `classes`."""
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
