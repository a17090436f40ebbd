"""Running a transformer over whole texts, tokenized just as `tokenizer(text)` does."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from probing.errors import InputError
from probing.features.encoder_spec import EncoderSpec
from probing.features.network import stated_limit
from probing.features.reading import Vectors, Where, Words
from probing.features.runner import Runner
from probing.spec import Representation

log = logging.getLogger(__name__)

# Over all of a text's tokens [length, width], the special ones included.
POOLINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "last": lambda tokens: tokens[-1],
    "first": lambda tokens: tokens[0],
    "mean": lambda tokens: tokens.mean(0),
    "max": lambda tokens: tokens.amax(0),
}


class TextReading:
    """To the cache, each text is a sentence of one word."""

    def __init__(
        self,
        spec: EncoderSpec,
        representations: Sequence[Representation],
        words: Words,
        device: str,
        where: Where,
    ) -> None:
        self._runner = runner = Runner(spec, representations, device)
        tokenizer, texts = runner.tokenizer, [text for (text,) in words]
        framed, bare = (tokenizer("a", add_special_tokens=on)["input_ids"] for on in (True, False))
        start = runner.start_token(framed[: framed.index(bare[0])])
        self._ids = [start + ids for ids in tokenizer(texts, verbose=False)["input_ids"]]
        if [] in self._ids:
            at = self._ids.index([])
            raise InputError(f"{where(at)} ({texts[at]!r}) has no tokens; fill it in or remove it")
        runner.load(zip(texts, self._ids, strict=True))

        limit = stated_limit(runner.network, tokenizer) or max(map(len, self._ids))
        if long := [at for at, ids in enumerate(self._ids) if len(ids) > limit]:
            name = runner.wanted.encoder
            if not runner.wanted.truncate:
                raise InputError(
                    f"{len(long):,} text(s) are longer than the {limit:,} tokens that {name} "
                    f"reads, such as {where(long[0])} with {len(self._ids[long[0]]):,}. Shorten "
                    "them, or set truncate to let the tokenizer cut them"
                )
            log.warning("%d text(s) are cut to the %d tokens that %s reads", len(long), limit, name)
            for at in long:
                cut = tokenizer(texts[at], truncation=True, max_length=limit - len(start))
                self._ids[at] = start + cut["input_ids"]
        unknown = tokenizer.unk_token_id
        is_own = unknown not in (tokenizer.bos_token_id, tokenizer.eos_token_id)
        self.unknown_words = sum(unknown in ids for ids in self._ids) if is_own else 0
        self.batches = runner.batches(list(map(len, self._ids)))

    @torch.inference_mode()
    def vectors(self, batch: Sequence[int]) -> list[Vectors]:
        inputs, pool = [self._ids[at] for at in batch], POOLINGS[self._runner.wanted.pooling]
        return [
            torch.stack([pool(states[at, : len(ids)]) for at, ids in enumerate(inputs)])
            .cpu()
            .numpy()
            for states in self._runner.states(inputs)
        ]
