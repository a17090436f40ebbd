"""Finding the token of each input at which a pair is interchanged."""

from collections.abc import Sequence
from typing import NamedTuple

from probing.core.interventions import DIFFERENCE
from probing.encoders.reading import Input
from probing.encoders.transformer.opening import Runner
from probing.errors import InputError


class Placed(NamedTuple):
    input: Input
    place: int  # in its IDs


def placed(inputs: Sequence[Input], position: str, runner: Runner) -> list[Placed]:
    """Return all bases and then all sources, each with the place that `position` names.

    A decoder's first position holds a huge vector whatever the text. So where a pair would be
    swapped there, both its texts get a start token.
    """
    count, found = len(inputs) // 2, []
    for row, pair in enumerate(zip(inputs[:count], inputs[count:], strict=True)):
        offset = _last_difference(row, *pair) if position == DIFFERENCE else int(position)
        own = [Placed(each, _place(row, each, offset, position)) for each in pair]
        if runner.wanted.skips_first and not all(each.place for each in own):
            own = [_after(runner.start_token(), each) for each in own]
        found.append(own)
    return [own[side] for side in (0, 1) for own in found]


def _last_difference(row: int, base: Input, source: Input) -> int:
    """Return the last token in which two texts differ, counted from their ends as -1, -2, ..."""
    ours, theirs = ([each.ids[at] for at in reversed(each.text)] for each in (base, source))
    if ours == theirs:
        raise InputError(f"the model reads base and source of row {row} as the same tokens")
    differing = (at for at, pair in enumerate(zip(ours, theirs, strict=False)) if len({*pair}) > 1)
    # If one text only has more at its start, the first token that they share is the first to know.
    return -1 - next(differing, min(len(ours), len(theirs)) - 1)


def _place(row: int, given: Input, offset: int, position: str) -> int:
    if not -len(given.text) <= offset < len(given.text):
        raise InputError(
            f"position={position} lies outside the {len(given.text)} tokens of a text in row {row}"
        )
    return given.text[offset]


def _after(token: int, each: Placed) -> Placed:
    given = each.input
    text = range(given.text.start + 1, given.text.stop + 1)
    return Placed(given._replace(ids=[token, *given.ids], text=text, kept=text), each.place + 1)
