"""A loaded transformer that gives the hidden states of batches of pieces."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from probing.errors import InputError
from probing.features.encoder_spec import EncoderSpec
from probing.features.model_files import depth_and_width, locate
from probing.features.network import drop_above, load_network, load_tokenizer
from probing.spec import Representation

_CPU_BATCH_PIECES = 1024  # enough to fill a matmul, and few enough to stay in the cache
_GPU_BATCH_PIECES = 8192


class Runner:
    """The representations must differ in their layer alone. Weights are read by `load`."""

    network: Any

    def __init__(
        self, spec: EncoderSpec, representations: Sequence[Representation], device: str
    ) -> None:
        self.wanted = wanted = representations[0]
        self._files = locate(spec, commit=wanted.revision)
        if self._files.revision != wanted.revision:
            raise InputError(
                f"{self._files.source} changed since its vectors were named. Run this again"
            )
        self._layers = [each.layer or 0 for each in representations]
        self.device = torch.device(device)
        self.batch_pieces = _CPU_BATCH_PIECES if self.device.type == "cpu" else _GPU_BATCH_PIECES
        self.tokenizer = load_tokenizer(self._files)

    def start_token(self, opening: Sequence[int]) -> list[int]:
        """What `bos` puts first: nothing, if the tokenizer's own `opening` has a special token."""
        if not self.wanted.bos or opening:
            return []
        for piece in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if piece is not None:
                return [piece]
        raise InputError(f"bos is set, but {self.wanted.encoder} has no start or end token")

    def load(self, inputs: Iterable[tuple[str, Sequence[int]]]) -> None:
        """`inputs` are all the words or texts with their pieces, which the model must know."""
        network = load_network(self._files, self.wanted.untrained_seed)
        size = getattr(network.config, "vocab_size", None) or math.inf
        for text, ids in inputs:
            if max(ids) >= size:
                raise InputError(
                    f"the tokenizer of {self.wanted.encoder} reads {text!r:.80} as piece "
                    f"{max(ids)}, which has no embedding among the model's {size}. Save the model "
                    "with its own tokenizer"
                )
        self._depth = drop_above(network, max(self._layers), depth_and_width(self._files)[0])
        self.network = network.to(self.device)

    def batches(self, lengths: Sequence[int]) -> list[list[int]]:
        """Of the inputs that have a length. Longest first, so a lack of memory shows early."""
        batches: list[list[int]] = []
        for each in sorted(
            filter(lengths.__getitem__, range(len(lengths))), key=lambda i: -lengths[i]
        ):
            if not batches or (len(batches[-1]) + 1) * lengths[batches[-1][0]] > self.batch_pieces:
                batches.append([])
            batches[-1].append(each)
        return batches

    def states(self, inputs: Sequence[list[int]]) -> list[torch.Tensor]:
        """[inputs, longest, width] for each layer. Padding on the right shifts no position."""
        length, width = max(map(len, inputs)), self.wanted.width
        padding = self.tokenizer.pad_token_id or 0  # masked, so any ID will do
        ids = [each + [padding] * (length - len(each)) for each in inputs]
        mask = torch.arange(length) < torch.tensor([[len(each)] for each in inputs])
        states = self.network(
            input_ids=torch.tensor(ids, device=self.device),
            attention_mask=mask.long().to(self.device),
            output_hidden_states=True,
            return_dict=True,
        ).hidden_states
        for layer in self._layers:
            if len(states) != self._depth + 1 or states[layer].shape != (
                len(inputs),
                length,
                width,
            ):
                raise InputError(
                    f"layer {layer} of {self.wanted.encoder} does not give one vector of width "
                    f"{width} for each piece. Choose another encoder.layer or encoder.name"
                )
        return [states[layer] for layer in self._layers]
