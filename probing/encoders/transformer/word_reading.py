"""Running a transformer over a corpus, in windows that fit it, and pooling pieces into words."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import torch

from probing.encoders.reading import POOLED, Input, Vectors, Where, Words
from probing.encoders.transformer.network import window_size
from probing.encoders.transformer.opening import Runner
from probing.encoders.transformer.pieces import pieces_of
from probing.encoders.transformer.schedule import Schedule, States
from probing.errors import InputError

MAX_PIECES_PER_SENTENCE = 200_000


class TransformerReading:
    def __init__(self, runner: Runner, words: Words, where: Where) -> None:
        self._runner = runner
        self._words, self._parts = words, POOLED[runner.wanted.pooling]
        self._pieces = pieces = pieces_of(runner.tokenizer, words, runner.wanted.spacing)
        self._opening = pieces.opening or ([runner.start_token()] if runner.wanted.bos else [])
        self.unknown_words = pieces.unknown_words()
        frame, lengths = len(self._opening) + len(pieces.closing), self._lengths(where)
        runner.load(pieces.by_text())
        self._framed = [length and length + frame for length in lengths]
        self._room = window_size(runner.limit) - frame

    @property
    def batches(self) -> list[list[int]]:
        return self._schedule.batches

    def vectors(self, batch: Sequence[int]) -> list[Vectors]:
        inputs = list(self.inputs(batch))
        rows = 1 + max(row for each in inputs for row in each.rows)
        greatest = self._runner.wanted.pooling == "max"
        start = -torch.inf if greatest else 0.0
        sums = [torch.full((rows, w), start, dtype=torch.float32) for w in self._runner.widths]
        if self._schedule.has_trees(batch):
            self._add_pieces(inputs, self._schedule.read_trees(batch), sums)
        else:
            # More than one call only for a sentence of many windows.
            for numbers in self._runner.batches([len(each.ids) for each in inputs]):
                some = [inputs[at] for at in numbers]
                self._add_pieces(some, self._schedule.read_padded([s.ids for s in some]), sums)
        counts = torch.tensor([row for each in inputs for row in each.rows]).bincount()
        pooled = sums if greatest else [total.div_(counts[:, None]) for total in sums]
        return [each.view(rows // len(self._parts), -1).numpy() for each in pooled]

    def pooled_ids(self, sentence: int) -> list[list[int]]:
        ids, words = self._pieces.sentence(sentence)
        return [ids[own.start : own.stop] for own in words]

    @cached_property
    def _schedule(self) -> Schedule:
        # Pieces are copied before they are pooled, so each counts as a vector.
        return Schedule(self._runner, self._framed, self._framed, self._in_one_window)

    def _in_one_window(self, sentence: int) -> list[int] | None:
        ids = self._pieces.sentence(sentence).ids
        return self._opening + ids + self._pieces.closing if len(ids) <= self._room else None

    def _lengths(self, where: Where) -> list[int]:
        lengths = [len(self._pieces.sentence(at).ids) for at in range(len(self._words))]
        if (longest := max(lengths)) > MAX_PIECES_PER_SENTENCE:
            raise InputError(
                f"{where(lengths.index(longest))} has {longest:,} pieces, and the limit is "
                f"{MAX_PIECES_PER_SENTENCE:,}. Split it into sentences"
            )
        return lengths

    def inputs(self, batch: Sequence[int]) -> Iterator[Input]:
        first_row = 0
        for sentence in batch:
            ids, words = self._pieces.sentence(sentence)
            rows_of: list[list[int]] = [[] for _ in ids]  # as written, words can share a piece
            parts = [own[part] for own in words for part in self._parts]
            if self._runner.wanted.by_token:
                parts = [range(piece, piece + 1) for own in words for piece in own]
            for row, pooled in enumerate(parts, first_row):
                for piece in pooled:
                    rows_of[piece].append(row)
            cuts = sorted({0, *(own.start for own in words), len(ids)})
            for read, kept in windows([stop - start for start, stop in pairwise(cuts)], self._room):
                shift = len(self._opening) - read.start
                pooled = range(kept.start, kept.stop)
                yield Input(
                    ids=self._opening + ids[read] + self._pieces.closing,
                    positions=[piece + shift for piece in pooled for _ in rows_of[piece]],
                    rows=list(chain.from_iterable(rows_of[kept])),
                    text=range(read.start + shift, read.stop + shift),
                    kept=range(kept.start + shift, kept.stop + shift),
                )
            first_row += len(parts)

    def _add_pieces(
        self, inputs: Sequence[Input], read: States, sums: Sequence[torch.Tensor]
    ) -> None:
        places = [own[each.positions] for own, each in zip(read.places, inputs, strict=True)]
        rows = torch.tensor([row for each in inputs for row in each.rows], dtype=torch.long)
        chosen = torch.from_numpy(np.concatenate(places))
        for states, total in zip(read.by_site, sums, strict=True):
            # Summed on the CPU, where the order of the additions is fixed.
            pieces = states[chosen].cpu().float()
            if self._runner.wanted.pooling == "max":
                total.scatter_reduce_(0, rows[:, None].expand_as(pieces), pieces, "amax")
            else:
                total.index_add_(0, rows, pieces)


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
