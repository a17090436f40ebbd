"""Running a transformer over a corpus, and pooling its pieces into words."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import torch

from probing.errors import InputError
from probing.features.checkpoint import depth_and_width, locate
from probing.features.encoder_spec import EncoderSpec
from probing.features.network import drop_above, load_network, load_tokenizer, window_size
from probing.features.pieces import Pieces
from probing.features.reading import Vectors, Where, Words
from probing.features.windows import windows
from probing.spec import Representation

MAX_PIECES_PER_SENTENCE = 200_000
_CPU_BATCH_PIECES = 1024  # enough to fill a matmul, and few enough to stay in the cache
_GPU_BATCH_PIECES = 8192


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
        wanted = representations[0]
        checkpoint = locate(spec, commit=wanted.revision)
        if checkpoint.revision != wanted.revision:
            raise InputError(f"{checkpoint.source} changed during this run. Run it again")
        self._name, self._width, self._pooling = wanted.encoder, wanted.width, wanted.pooling
        self._layers = [each.layer or 0 for each in representations]
        self._words, self._device = words, torch.device(device)

        tokenizer = load_tokenizer(checkpoint)
        self._pieces = Pieces(tokenizer, chain.from_iterable(words))
        self._padding_id: int = tokenizer.pad_token_id or 0  # masked, so any ID will do
        self.unknown_words = sum(map(self._pieces.is_unknown, chain.from_iterable(words)))
        self._batch_pieces = _CPU_BATCH_PIECES if self._device.type == "cpu" else _GPU_BATCH_PIECES
        self._frame = len(self._pieces.opening) + len(self._pieces.closing)
        self.batches = self._batches_by_length(where)

        network = load_network(checkpoint, wanted.untrained_seed)
        self._check_vocabulary(network)
        self._room = window_size(network, tokenizer) - self._frame
        self._depth = drop_above(network, max(self._layers), depth_and_width(checkpoint)[0])
        self._network = network.to(self._device)

    @torch.inference_mode()
    def vectors(self, batch: Sequence[int]) -> list[Vectors]:
        inputs = list(self._inputs(batch))
        n_words = sum(len(self._words[sentence]) for sentence in batch)
        sums = [torch.zeros(n_words, self._width, dtype=torch.float32) for _ in self._layers]
        # More than one call only for a sentence of many windows.
        per_call = max(1, self._batch_pieces // max(len(each.ids) for each in inputs))
        for first in range(0, len(inputs), per_call):
            self._add_pieces(inputs[first : first + per_call], sums)
        counts = torch.tensor([row for each in inputs for row in each.rows]).bincount()
        return [total.div_(counts[:, None]).numpy() for total in sums]

    def _check_vocabulary(self, network: Any) -> None:
        size = getattr(network.config, "vocab_size", None) or math.inf
        for word, ids in self._pieces.of.items():
            if max(ids) >= size:
                raise InputError(
                    f"the tokenizer of {self._name} reads {word!r} as piece {max(ids)}, which has "
                    f"no embedding among the model's {size}. Save the model with its own tokenizer"
                )

    def _batches_by_length(self, where: Where) -> list[list[int]]:
        """Longest first, so that a lack of memory shows at once."""
        lengths = [sum(len(self._pieces.of[word]) for word in each) for each in self._words]
        batches: list[list[int]] = []
        for sentence in sorted(range(len(lengths)), key=lambda each: -lengths[each]):
            if lengths[sentence] > MAX_PIECES_PER_SENTENCE:
                raise InputError(
                    f"{where(sentence)} has {lengths[sentence]:,} pieces, and the limit is "
                    f"{MAX_PIECES_PER_SENTENCE:,}. Split it into sentences"
                )
            if lengths[sentence] == 0:
                break
            padded = lengths[batches[-1][0]] + self._frame if batches else 0
            if not batches or (len(batches[-1]) + 1) * padded > self._batch_pieces:
                batches.append([])
            batches[-1].append(sentence)
        return batches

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
        chosen = {"mean": slice(None), "first": slice(1), "last": slice(-1, None)}[self._pooling]
        row_of: dict[int, int] = {}
        start = 0
        for row, count in enumerate(piece_counts, first_row):
            row_of.update(dict.fromkeys(range(start, start + count)[chosen], row))
            start += count
        return row_of

    def _add_pieces(self, inputs: Sequence[_Input], sums: Sequence[torch.Tensor]) -> None:
        # Padding goes on the right, where it shifts no position.
        length = max(len(each.ids) for each in inputs)
        ids = [each.ids + [self._padding_id] * (length - len(each.ids)) for each in inputs]
        mask = torch.arange(length) < torch.tensor([[len(each.ids)] for each in inputs])
        states = self._network(
            input_ids=torch.tensor(ids, device=self._device),
            attention_mask=mask.long().to(self._device),
            output_hidden_states=True,
            return_dict=True,
        ).hidden_states
        positions = torch.tensor(
            [length * i + position for i, each in enumerate(inputs) for position in each.positions],
            dtype=torch.long,
            device=self._device,
        )
        rows = torch.tensor([row for each in inputs for row in each.rows], dtype=torch.long)
        shape = (len(inputs), length, self._width)
        for layer, total in zip(self._layers, sums, strict=True):
            if len(states) != self._depth + 1 or states[layer].shape != shape:
                raise InputError(
                    f"layer {layer} of {self._name} does not give one vector of width "
                    f"{self._width} for each piece. Choose another encoder.layer or encoder.name"
                )
            # Summed on the CPU, where the order of the additions is fixed.
            total.index_add_(0, rows, states[layer].flatten(0, 1)[positions].cpu())
