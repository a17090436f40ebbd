"""A column's cells as labels. They stay as written until they are known to be numbers."""

import logging
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from probing.corpus.label_values import is_measurement
from probing.errors import InputError

RowError = Callable[[int, str], InputError]

_GAPS = {"na", "n/a", "#n/a", "nan", "null", "none"}  # among numbers or flags; elsewhere text
# The digits and the exponent are bounded, so that every such number is a finite float.
_PADDED_NUMBER = re.compile(r"[-+]?(\d{1,99}([.,]\d*)?|[.,]\d+)([eE](-\d{1,3}|\+?0?\d?\d))?", re.A)
_NUMBER = re.compile(rf"(?![-+]?0\d){_PADDED_NUMBER.pattern}", re.A)  # 007 is a code
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_FEW = 20  # distinct labels

log = logging.getLogger(__name__)


def labels_of(name: str, cells: Sequence[Any], objective: str | None, error: RowError) -> list[Any]:
    """Return flags or numbers if all cells are, so that 1 and 1.0 are one label, or else text."""
    if any(isinstance(cell, list) for cell in cells):
        return [cell if cell is None or isinstance(cell, list) else [cell] for cell in cells]
    words = [None if cell is None else str(cell).strip() for cell in cells]
    given = {word for word in words if word and word.lower() not in _GAPS}
    if given and {word.lower() for word in given} <= {"true", "false"}:
        return [word.lower() == "true" if word and word in given else None for word in words]
    numeral = _PADDED_NUMBER if objective == "numbers" else _NUMBER
    values = {word: _number(word) for word in given if numeral.fullmatch(word)}
    if len(values) < len(given):
        numbers = [values[word] for word in words if word in values]
        mostly = objective is None and len(values) > len(given) / 2
        if objective != "numbers" and not (mostly and _are_no_classes(numbers)):
            return list(words)
        row = next(row for row, word in enumerate(words) if word in given and word not in values)
        raise error(
            row,
            f"{name} is {words[row]!r:.60} among numbers; write it as a plain one, or empty the "
            "cell. If these are classes, use the objective classes",
        )
    if len(values) < 2:
        return list(words)
    if objective in (None, "numbers"):
        _check_thousands(name, cells, error)
    if objective == "numbers" or _are_numbers(name, values, objective):
        return [values.get(word or "") for word in words]
    return [word if word in given else None for word in words]


def _are_no_classes(numbers: Sequence[int | float]) -> bool:
    distinct = {*numbers}
    varied = len(distinct) > len(numbers) / 2 and any(isinstance(n, float) for n in distinct)
    return varied or is_measurement(numbers)


def _are_numbers(name: str, values: dict[str, int | float], objective: str | None) -> bool:
    """Return whether numbers may stand for these labels. As classes, 3.10 is not 3.1."""
    if objective is not None:
        return all(_keeps_its_meaning(word, value) for word, value in values.items())
    spellings: dict[float, str] = {}
    for word, value in sorted(values.items()) if len(values) <= _FEW else ():
        if isinstance(value, float) and spellings.setdefault(value, word) != word:
            log.warning(
                "%s has both %s and %s, so its labels are classes, as written. If those are one "
                "number, use the objective numbers",
                *(name, spellings[value], word),
            )
            return False
    return True


def _keeps_its_meaning(word: str, value: int | float) -> bool:
    """Return whether the cell's text `word` can safely be read as the number `value`."""
    # Writers print the class 1 as 1.0 or 1.00e+00, but 1.000 may be a thousand, and 1e3 an id.
    if isinstance(value, float):
        return word == str(value)
    return not _THOUSANDS.fullmatch(word) and not re.fullmatch(r"[-+]?\d+[eE].*", word)


def _check_thousands(name: str, cells: Sequence[Any], error: RowError) -> None:
    """Refuse a comma or a point that may mark either thousands or decimals."""
    written = {cell.strip() for cell in cells if isinstance(cell, str)}
    numerals = {word for word in written if _NUMBER.fullmatch(word)}
    commas, points = ({word for word in numerals if mark in word} for mark in ",.")
    # A writer that gives every number three decimals writes 950 as 950.000.
    some_are_bare = len(points) < len(numerals) or any(type(cell) is int for cell in cells)
    if commas and (points or all(map(_THOUSANDS.fullmatch, commas))):
        mark, doubtful = "comma", commas
    elif points and some_are_bare and all(map(_THOUSANDS.fullmatch, points)):
        mark, doubtful = "point", points
    else:
        return
    row = next(row for row, cell in enumerate(cells) if str(cell).strip() in doubtful)
    raise error(
        row,
        f"the {mark} in {name} {cells[row]!r} may mark thousands or decimals. Write 1200 with no "
        "separator, and 1.2 with a point. If these are classes, use the objective classes",
    )


def _number(word: str) -> int | float:
    """Parse a numeral. Whole numbers stay exact, however long they are."""
    value = Decimal(word.replace(",", "."))
    if value == value.to_integral_value():
        return int(value)
    rounded = float(value)
    return int(rounded) if rounded.is_integer() else rounded
