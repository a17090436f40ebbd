"""Covering a sentence with windows that fit the model."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Window(NamedTuple):
    """A run of a sentence's pieces. What is read but not kept is context."""

    read: slice
    kept: slice


def windows(piece_counts: Sequence[int], room: int) -> Iterator[Window]:
    """Yield windows of at most `room` pieces that keep each piece once, in order.

    They begin and end between words. Only a word longer than `room` is read in parts.
    Up to a quarter of a window, on each side that has more text, is context.
    """
    cuts = [0]
    for count in piece_counts:
        end = cuts[-1] + count
        cuts += [*range(cuts[-1] + room, end, room), end]

    def cut_from(position: int) -> int:
        return cuts[bisect_left(cuts, position)]

    def cut_until(position: int) -> int:
        return cuts[bisect_right(cuts, position) - 1]

    margin, done, total = room // 4, 0, cuts[-1]
    while done < total:
        next_cut = cut_from(done + 1)
        start = cut_from(max(done - margin, next_cut - room))
        stop = cut_until(start + room)
        kept_stop = total if stop == total else max(next_cut, cut_until(max(stop - margin, 0)))
        yield Window(slice(start, stop), slice(done, kept_stop))
        done = kept_stop
