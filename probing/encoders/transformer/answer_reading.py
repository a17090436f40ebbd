"""Reading texts in several ways at once, the model's own answer among them.

A decoder's state at a token depends only on the tokens up to it. So the pass that gives a text's
vectors also gives its log probability, and that of any one-token answer that follows it. A masked
model needs a copy of the text for each token that is masked (Salazar et al. 2020).
"""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from probing.core.spec import ANSWER, Representation
from probing.corpus import prompts
from probing.corpus.chats import Chat
from probing.corpus.prompts import REPLIER, answered, asked_about, prompt_of, rivals_of
from probing.encoders.reading import Vectors, Where, Words
from probing.encoders.transformer import sites
from probing.encoders.transformer.configs import is_decoder
from probing.encoders.transformer.opening import Runner
from probing.encoders.transformer.schedule import Schedule
from probing.encoders.transformer.stack import first_tensor, forward
from probing.encoders.transformer.text_reading import fitted_to_window, unknown_among
from probing.encoders.transformer.text_tokens import (
    TextTokenizer,
    Tokenized,
    last_reply,
    shared_start,
)
from probing.errors import InputError

Ids = tuple[int, ...]
_PIECES_A_BATCH = 16_384  # of the texts that are scheduled together
_MOST_LOGITS = 2**24


class _Need(NamedTuple):
    """Some states of one input, and what they are for."""

    ids: Ids
    positions: Sequence[int]
    output: int  # the number of the representation
    column: int = 0  # of an answer
    targets: Sequence[int] = ()  # of an answer: the token that each state is to predict


class AnswerReading:
    def __init__(
        self, runner: Runner, representations: Sequence[Representation], words: Words, where: Where
    ) -> None:
        self._runner, self._representations = runner, representations
        self._texts, self._where = [text for (text,) in words], where
        # Layers of one pooling share their tokens.
        ways = [(each.pooling, each.bos, each.answers) for each in representations]
        self._first = [ways.index(way) for way in ways]
        self._tokenize = {at: TextTokenizer(runner, representations[at]) for at in {*self._first}}
        pooled = {
            at: [tokenize(text, where(row)) for row, text in enumerate(self._texts)]
            for at, tokenize in self._tokenize.items()
            if representations[at].pooling != ANSWER
        }
        every = [pair for own in pooled.values() for pair in zip(self._texts, own, strict=True)]
        self._answers = {
            at: [self._answers_of(at, row) for row in range(len(self._texts))]
            for at in self._tokenize.keys() - pooled.keys()
        }
        for by_text in self._answers.values():
            every += [
                (t, each) for t, own in zip(self._texts, by_text, strict=True) for each in own
            ]
        runner.load((text, each.ids) for text, each in every)
        self._causal = is_decoder(runner.opened.model.config)
        self._pooled = {
            at: fitted_to_window(runner, self._tokenize[at], self._texts, own, where)
            for at, own in pooled.items()
        }
        self._check_answers()
        self.unknown_words = unknown_among(runner.tokenizer, next(iter(self._pooled.values()), []))

    @cached_property
    def batches(self) -> list[list[int]]:
        """Runs of texts that begin alike, so that their shared prefixes can be read once."""
        batches, pieces = list[list[int]](), _PIECES_A_BATCH
        for row in sorted(range(len(self._texts)), key=self._texts.__getitem__):
            if pieces >= _PIECES_A_BATCH:
                batches, pieces = [*batches, []], 0
            batches[-1].append(row)
            pieces += sum(map(len, self._hosted(row)))
        return batches

    def vectors(self, batch: Sequence[int]) -> list[Vectors]:
        needs: dict[Ids, list[tuple[int, _Need]]] = {}
        for place, row in enumerate(batch):
            for ids, own in self._hosted(row).items():
                needs.setdefault(ids, []).extend((place, need) for need in own)
        inputs, lengths = [*map(list, needs)], [*map(len, needs)]
        schedule = Schedule(self._runner, lengths, lengths, inputs.__getitem__)
        found = [np.zeros((len(batch), each.width), np.float32) for each in self._representations]
        for numbers in schedule.batches:
            if schedule.has_trees(numbers):
                by_site, places = schedule.read_trees(numbers)
            else:
                by_site, places = schedule.read_padded([inputs[at] for at in numbers])
            scored = []
            for at, path in zip(numbers, places, strict=True):
                for place, need in needs[tuple(inputs[at])]:
                    rows = path[list(need.positions)]
                    if need.targets:
                        scored.append((place, need, by_site[need.output][rows]))
                        continue
                    for output in (
                        n for n, first in enumerate(self._first) if first == need.output
                    ):
                        pool = (
                            torch.amax
                            if self._representations[output].pooling == "max"
                            else torch.mean
                        )
                        found[output][place] = pool(by_site[output][rows].float(), 0).cpu().numpy()
            self._add_answers(scored, found)
        return found

    def _answers_of(self, output: int, row: int) -> list[Tokenized]:
        """Return the text with each answer, or else alone. `pooled` holds the tokens to score."""
        text, where, tokenize = self._texts[row], self._where(row), self._tokenize[output]
        wanted = self._representations[output]
        if wanted.answers:
            asking = json.loads(wanted.answers)
            prompt: str | None = asked_about(text, asking["prompt"])
            texts = [answered(prompt or "", answer) for answer in asking["answers"]]
        else:
            prompt, texts = prompt_of(text), [text, *rivals_of(text)]
        found = [tokenize(each, where) for each in (texts if prompt is not None else texts[:1])]
        ends = [each.text.stop for each in found]
        start = max(found[0].text.start, wanted.skips_first)
        if prompt is not None:  # what all answers share with the prompt is no part of them
            own = [each.ids for each in found]
            start = max(start, shared_start([*own, tokenize(prompt, where).ids]))
            if prompts.ANSWER in prompt:  # nor is what follows them
                after = shared_start([each[start:][::-1] for each in own])
                ends = [max(start + 1, len(each) - after) for each in own]
        for at, (each, own_text) in enumerate(zip(found, texts, strict=False)):
            if isinstance(own_text, Chat) and own_text.messages[-1]["role"] == REPLIER:
                reply = last_reply(self._runner.tokenizer, own_text, wanted.template_options, where)
                ends[at] = min(ends[at], each.text.start + reply.stop)
        if wanted.answers and len({(*each.ids,) for each in found}) < len(found):
            raise InputError(f"two of the answers are the same tokens to {wanted.encoder}")
        scored = [
            each._replace(pooled=range(start, end)) for each, end in zip(found, ends, strict=True)
        ]
        return scored if wanted.answers else scored[:1]

    def _check_answers(self) -> None:
        runner = self._runner
        for by_text in self._answers.values():
            if not self._causal and runner.tokenizer.mask_token_id is None:
                raise InputError(
                    f"{runner.wanted.encoder} has no mask token, and so gives no answer"
                )
            for row, own in enumerate(by_text):
                if runner.limit and (most := max(len(each.ids) for each in own)) > runner.limit:
                    raise InputError(
                        f"for the model's answer, {self._where(row)} takes {most:,} tokens, and "
                        f"{runner.wanted.encoder} reads {runner.limit:,}. Shorten it"
                    )

    def _hosted(self, row: int) -> dict[Ids, list[_Need]]:
        """Return the inputs that one text takes, each with the needs that it meets."""
        needs = [_Need((*own[row].ids,), own[row].pooled, at) for at, own in self._pooled.items()]
        for at, by_text in self._answers.items():
            for column, (ids, _, scored, _) in enumerate(by_text[row]):
                if self._causal and scored:
                    before = range(scored.start - 1, scored.stop - 1)
                    targets = ids[scored.start : scored.stop]
                    needs.append(_Need((*ids[: before.stop],), before, at, column, targets))
                elif not self._causal:
                    mask = self._runner.tokenizer.mask_token_id
                    masked = ((*ids[:p], mask, *ids[p + 1 :]) for p in scored)
                    needs += [
                        _Need(own, [p], at, column, [ids[p]])
                        for p, own in zip(scored, masked, strict=True)
                    ]
        hosts: dict[Ids, list[_Need]] = {}
        for need in sorted(needs, key=lambda each: -len(each.ids)):
            longer = (ids for ids in hosts if self._causal and ids[: len(need.ids)] == need.ids)
            hosts.setdefault(next(longer, need.ids), []).append(need)
        return hosts

    def _add_answers(
        self, scored: Sequence[tuple[int, _Need, Tensor]], found: list[Vectors]
    ) -> None:
        """Add each need's log probability to its column. A text alone also gets its length."""
        if not scored:
            return
        states = torch.cat([own for *_, own in scored])
        targets = torch.tensor([target for _, need, _ in scored for target in need.targets])
        size = max(1, _MOST_LOGITS // len(self._runner.tokenizer))
        parts = map(self._log_probabilities, states.split(size), targets.split(size))
        by_need = torch.cat([*parts]).split([len(need.targets) for _, need, _ in scored])
        for (place, need, _), own in zip(scored, by_need, strict=True):
            found[need.output][place, need.column] += float(own.sum())
            if not self._representations[need.output].answers:
                found[need.output][place, 1] += len(own)

    def _log_probabilities(self, states: Tensor, targets: Tensor) -> Tensor:
        """Return the log probability of each target, given a state of the last layer.

        A head may transform, scale or cap. So the model itself runs, on a single token whose last
        state is replaced by these.
        """
        opened = self._runner.opened
        with opened.running(), sites.edited(opened.stack, self._last, lambda _: states[None]):
            logits = first_tensor(forward(opened.model, opened.batch([[int(targets[0])]])))
        assert logits is not None
        rows = logits.reshape(len(states), -1).float().log_softmax(1)
        return rows.gather(1, targets[:, None].to(rows.device))[:, 0].cpu()

    @cached_property
    def _last(self) -> sites.Tap:
        stack = self._runner.opened.stack
        with self._runner.opened.running():
            return sites.editable(stack, sites.Tap(stack.depth))
