"""Running a transformer over a corpus, and pooling its pieces into words."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import torch

from probing.errors import InputError
from probing.features.encoder_spec import EncoderSpec
from probing.features.network import window_size
from probing.features.pieces import Pieces
from probing.features.reading import Vectors, Where, Words
from probing.features.runner import Runner
from probing.features.windows import windows
from probing.spec import Representation

MAX_PIECES_PER_SENTENCE = 200_000


class _Input(NamedTuple):
    ids: list[int]
    positions: list[int]  # in `ids`, of the pieces to pool
    rows: list[int]  # the word that each of those belongs to


class TransformerReading:
    """The representations must differ in their layer alone."""

    def __init__(
        self,
        spec: EncoderSpec,
        representations: Sequence[Representation],
        words: Words,
        device: str,
        where: Where,
    ) -> None:
        self._runner = runner = Runner(spec, representations, device)
        self._words, self._layers = words, len(representations)
        self._pieces = pieces = Pieces(runner.tokenizer, chain.from_iterable(words))
        pieces.opening = runner.start_token(pieces.opening) + pieces.opening
        self.unknown_words = sum(map(pieces.is_unknown, chain.from_iterable(words)))
        frame = len(pieces.opening) + len(pieces.closing)
        self.batches = runner.batches([n and n + frame for n in self._lengths(where)])
        runner.load(pieces.of.items())
        self._room = window_size(runner.network, runner.tokenizer) - frame

    @torch.inference_mode()
    def vectors(self, batch: Sequence[int]) -> list[Vectors]:
        inputs = list(self._inputs(batch))
        n_words = sum(len(self._words[sentence]) for sentence in batch)
        sums = [
            torch.zeros(n_words, self._runner.wanted.width, dtype=torch.float32)
            for _ in range(self._layers)
        ]
        # More than one call only for a sentence of many windows.
        per_call = max(1, self._runner.batch_pieces // max(len(each.ids) for each in inputs))
        for first in range(0, len(inputs), per_call):
            self._add_pieces(inputs[first : first + per_call], sums)
        counts = torch.tensor([row for each in inputs for row in each.rows]).bincount()
        return [total.div_(counts[:, None]).numpy() for total in sums]

    def _lengths(self, where: Where) -> list[int]:
        lengths = [sum(len(self._pieces.of[word]) for word in each) for each in self._words]
        if (longest := max(lengths)) > MAX_PIECES_PER_SENTENCE:
            raise InputError(
                f"{where(lengths.index(longest))} has {longest:,} pieces, and the limit is "
                f"{MAX_PIECES_PER_SENTENCE:,}. Split it into sentences"
            )
        return lengths

    def _inputs(self, batch: Sequence[int]) -> Iterator[_Input]:
        opening, closing = self._pieces.opening, self._pieces.closing
        first_row = 0
        for sentence in batch:
            pieces = [self._pieces.of[word] for word in self._words[sentence]]
            ids = list(chain.from_iterable(pieces))
            row_of = self._pooled_rows([len(each) for each in pieces], first_row)
            for read, kept in windows([len(each) for each in pieces], self._room):
                pooled = [piece for piece in range(kept.start, kept.stop) if piece in row_of]
                yield _Input(
                    ids=opening + ids[read] + closing,
                    positions=[len(opening) + piece - read.start for piece in pooled],
                    rows=[row_of[piece] for piece in pooled],
                )
            first_row += len(pieces)

    def _pooled_rows(self, piece_counts: Sequence[int], first_row: int) -> dict[int, int]:
        """The row of each piece that counts towards its word's vector."""
        chosen = {"mean": slice(None), "first": slice(1), "last": slice(-1, None)}[
            self._runner.wanted.pooling
        ]
        row_of: dict[int, int] = {}
        start = 0
        for row, count in enumerate(piece_counts, first_row):
            row_of.update(dict.fromkeys(range(start, start + count)[chosen], row))
            start += count
        return row_of

    def _add_pieces(self, inputs: Sequence[_Input], sums: Sequence[torch.Tensor]) -> None:
        by_layer = self._runner.states([each.ids for each in inputs])
        length = by_layer[0].shape[1]
        positions = torch.tensor(
            [length * i + position for i, each in enumerate(inputs) for position in each.positions],
            dtype=torch.long,
            device=self._runner.device,
        )
        rows = torch.tensor([row for each in inputs for row in each.rows], dtype=torch.long)
        for states, total in zip(by_layer, sums, strict=True):
            # Summed on the CPU, where the order of the additions is fixed.
            total.index_add_(0, rows, states.flatten(0, 1)[positions].cpu())
