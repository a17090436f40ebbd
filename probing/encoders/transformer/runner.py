"""A transformer that gives the wanted states of batches of pieces."""

from collections.abc import Iterable, Sequence

import torch

from probing.core.spec import Representation
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.reading import parts_of
from probing.encoders.transformer.model_files import locate
from probing.encoders.transformer.network import stated_limit
from probing.encoders.transformer.opening import OpenModel, tokenizer_of, vocabulary_size
from probing.encoders.transformer.sites import tap_at
from probing.errors import InputError

_CPU_BATCH_PIECES = 1024  # enough to fill a matmul, and few enough to stay in the cache
_GPU_BATCH_PIECES = 8192
# Beyond this, how BigBird or LongRoPE reads a text can depend on the longest one in its batch.
_LONGEST_PADDED = 512


class Runner:
    """A transformer that gives the states of representations of one pass, once `load` is called.

    With `whole`, the model's head is loaded and checked too, for those who run all of it.
    """

    limit: int | None  # the most pieces that the model reads at once, if it says

    def __init__(
        self, spec: EncoderSpec, representations: Sequence[Representation], device: str,
        *, whole: bool = False,
    ) -> None:  # fmt: skip
        self._whole = whole
        self.wanted = wanted = representations[0]
        self.widths = [each.width // parts_of(each.pooling) for each in representations]
        self._spec, self._representations, self._device = spec, representations, device
        self._source = source = locate(spec, wanted.revision, wanted.base_revision or None)
        base_revision = source.base.revision if source.base else ""
        if (source.revision, base_revision) != (wanted.revision, wanted.base_revision):
            raise InputError(f"{spec.name} changed since its vectors were named. Run this again")
        self.tokenizer = tokenizer_of(source)

    def start_token(self) -> int:
        """Return the token to put first where the tokenizer puts none."""
        for kind in ("bos", "eos", "cls", "sep", "pad"):
            if (piece := getattr(self.tokenizer, f"{kind}_token_id")) is not None:
                return int(piece)
        raise InputError(
            f"{self.wanted.encoder} needs a start token in its first position, but its tokenizer "
            "has none. Give the tokenizer a bos_token, or set bos=false to read without one"
        )

    def load(self, inputs: Iterable[tuple[str, Sequence[int]]]) -> None:
        """Load the weights, after checking that the model knows the pieces of all `inputs`."""
        wanted, size = self.wanted, vocabulary_size(self._source)
        for text, ids in inputs:
            if max(ids, default=0) >= size:
                raise InputError(
                    f"the tokenizer of {wanted.encoder} reads {text!r:.80} as piece {max(ids)}, "
                    f"which has no embedding among the model's {size}. Save the model with its "
                    "own tokenizer"
                )
        self.opened = opened = OpenModel(
            self._source, self._spec, self.tokenizer, wanted.dtype, wanted.untrained_seed,
            self._device, whole=self._whole,
        )  # fmt: skip
        self.taps = [
            tap_at(opened.stack, r.site, r.layer or 0, final_norm=r.final_norm, model=opened.model)
            for r in self._representations
        ]
        self.limit = stated_limit(opened.network, self._source.config, self.tokenizer)

    def batches(self, lengths: Sequence[int]) -> list[list[int]]:
        """Batch the non-empty inputs by number, longest first so a lack of memory shows early."""
        pieces = _CPU_BATCH_PIECES if self.opened.device.type == "cpu" else _GPU_BATCH_PIECES
        padded = _LONGEST_PADDED if self.opened.stack.ignores_padding else 0

        def fits(length: int, batch: list[int]) -> bool:
            longest = lengths[batch[0]]
            room = self._spec.batch_size or pieces // longest
            return len(batch) < room and (longest <= padded or length == longest)

        batches: list[list[int]] = []
        for each in sorted(
            filter(lengths.__getitem__, range(len(lengths))), key=lambda i: -lengths[i]
        ):
            if not batches or not fits(lengths[each], batches[-1]):
                batches.append([])
            batches[-1].append(each)
        return batches

    def states(self, inputs: Sequence[list[int]]) -> list[torch.Tensor]:
        """Return [inputs, longest, width] for each representation, for one of `batches`."""
        checked = []
        found = self.opened.read(self.taps, self.opened.batch(inputs))
        for wanted, width, states in zip(self._representations, self.widths, found, strict=True):
            if states is None or states.shape[2] != width:
                raise InputError(
                    f"layer {wanted.layer} of {wanted.encoder} does not give one vector of width "
                    f"{width} for each piece. Choose another encoder.layer or encoder.name"
                )
            checked.append(states)
        return checked
