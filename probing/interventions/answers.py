"""A model's answer to a prompt as one number: a weighted sum of the logits where it answers."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from probing.encoders.reading import Input
from probing.encoders.transformer.lower_blocks import LowerBlocks
from probing.encoders.transformer.opening import Runner
from probing.errors import InputError
from probing.interventions.behaviour import Edit, Numbered, Observer

Answer = str | int  # a word, or the ID of a token
_LIKELIEST = 100  # tokens that stand for a whole distribution


def as_answers(name: str, given: Any) -> tuple[Answer, Answer]:
    """Check a caller's two answers."""
    is_pair = isinstance(given, list | tuple) and len(given) == 2
    if not (is_pair and all(isinstance(each, str | Integral) for each in given)):
        raise InputError(f'{name} must be two answers, such as ("is", "are"), not {given!r:.60}')
    first, second = (each if isinstance(each, str) else int(each) for each in given)
    return first, second


@dataclass(frozen=True, eq=False)
class Contrast:
    """A contrast weighs some tokens in each row. Its weights add up to 0, so it gives log odds."""

    tokens: Tensor  # [rows, T]
    weights: Tensor  # [rows, T]

    @classmethod
    def of_two(cls, favoured: Sequence[int], other: Sequence[int]) -> "Contrast":
        """Return the log odds of each row's `favoured` token over its `other`."""
        tokens = torch.tensor([favoured, other]).T
        return cls(tokens, torch.tensor([1.0, -1.0]).expand(tokens.shape))

    def __call__(self, logits: Tensor, rows: Sequence[int]) -> Tensor:
        chosen = logits.gather(1, self.tokens[rows].to(logits.device)).float().cpu()
        return (chosen * self.weights[rows]).sum(1)


class Answering:
    """A language model as it answers: after a decoder's last token, or at a mask."""

    def __init__(self, runner: Runner, observer: Observer) -> None:
        self._tokenizer, self._observer = runner.tokenizer, observer
        self._size = runner.opened.model.get_input_embeddings().num_embeddings
        self._token = cache(self._first_token)

    def logits(
        self, inputs: Sequence[Numbered], edit: Edit | None = None,
        lower: LowerBlocks | None = None, *, with_gradient: bool = False,
    ) -> Tensor:  # fmt: skip
        """Return the logits [inputs, vocabulary] of each input's answer."""
        places = [self._place(each.input) for each in inputs]
        return self._observer.outputs(inputs, edit, lower, at=places, with_gradient=with_gradient)

    def odds(self, inputs: Sequence[Input], answers: Sequence[tuple[Answer, Answer]]) -> Contrast:
        """Return the log odds of each input's first answer over its second, by first tokens."""
        found = []
        for given, pair in zip(inputs, answers, strict=True):
            last = self._tokenizer.decode(given.ids[self._place(given)])
            tokens = [self._token(answer, last[-1:].isspace()) for answer in pair]
            if tokens[0] == tokens[1]:
                raise InputError(
                    f"the answers {pair[0]!r:.40} and {pair[1]!r:.40} start with the same token, "
                    "and only the first is read. Move what they share into the texts"
                )
            found.append(tokens)
        return Contrast.of_two(*zip(*found, strict=True))

    def likeliest(self, inputs: Sequence[Numbered]) -> Contrast:
        """Return each input's likeliest answers, weighted by their probabilities among them."""
        tokens, weights = {}, {}
        for batch in self._observer.batches(inputs):
            logits = self.logits(batch)
            top = logits.float().topk(min(_LIKELIEST, logits.shape[1]))
            for each, ids, chances in zip(batch, top.indices, top.values.softmax(1), strict=True):
                tokens[each.number], weights[each.number] = ids.cpu(), chances.cpu()
        rows = [each.number for each in inputs]
        return Contrast(*(torch.stack([own[row] for row in rows]) for own in (tokens, weights)))

    def spelt(self, token: Any) -> str:
        return f"“{self._tokenizer.decode(int(token)).strip()}”"

    def _place(self, given: Input) -> int:
        if self._observer.causal:
            return given.text.stop - 1
        if given.ids.count(self._tokenizer.mask_token_id) != 1:
            raise InputError(
                f"a masked model answers at its {self._tokenizer.mask_token}, so each text needs "
                f"just one, unlike {self._tokenizer.decode(given.ids)!r:.80}"
            )
        return given.ids.index(self._tokenizer.mask_token_id)

    def _first_token(self, answer: Answer, after_space: bool) -> int:
        """Return the token that the answer starts with when it follows a text, as a new word."""
        if isinstance(answer, int):
            if answer not in range(self._size):
                raise InputError(
                    f"the answer {answer} is none of the model's {self._size:,} tokens"
                )
            return answer
        first = answer[:1]
        spaced = first.isalnum() and not after_space and unicodedata.east_asian_width(first) != "W"
        before = "\n" if after_space else "a"
        alone, context, joined = (
            self._tokenizer(text, add_special_tokens=False)["input_ids"]
            for text in (answer, before, before + " " * spaced + answer)
        )
        tokens = joined[len(context) :] if joined[: len(context)] == context else alone
        if not tokens or tokens[0] == self._tokenizer.unk_token_id:
            raise InputError(f"the model has no token for the answer {answer!r:.60}")
        return int(tokens[0])
