"""Adding a direction to a model in doses: what that does to a behaviour, and what it costs."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from math import log

import numpy as np
import torch
from torch import Tensor

from probing.core.examples import Floats, Ints, dealt_blocks
from probing.core.interventions import Dosed, Steered
from probing.core.records import Result, SplitSummary, Summary
from probing.core.spec import Fit
from probing.encoders.encoder_spec import TextEncoderSpec
from probing.encoders.extraction import model_reading
from probing.encoders.texts import lay_out
from probing.encoders.transformer.lower_blocks import LowerBlocks, blocks_to_skip
from probing.encoders.transformer.opening import Runner
from probing.encoders.transformer.sites import adding, editable, edited
from probing.errors import InputError
from probing.interventions.answers import Answer, Answering
from probing.interventions.behaviour import Behaviour, Edit, Numbered, Observer, check_finite
from probing.progress import progress_bar
from probing.torch_state import plain_torch
from probing.training.run import provenance
from probing.training.steering import in_whole_layers

NEUTRAL = (
    "The train leaves from the second platform at a quarter past nine.",
    "Water expands when it freezes, which is why pipes burst in winter.",
    "She put the letters in a drawer and went to open the window.",
    "The council will meet again on Thursday to discuss the budget.",
    "Add the flour slowly, and stir until the mixture is smooth.",
    "Most of the town's houses were built between the two wars.",
)
MOST_NEUTRAL_TOKENS = 2000  # a distribution over the vocabulary is kept for each
_NEW_TOKENS = 20
_NO_COST = 1e-9  # nats; less is rounding
_TOLERANCE, _TRIES = 0.1, 5  # of the search for an equal cost
_FURTHEST = 100  # times the probe's step, for a control that the model hardly reads


@dataclass(frozen=True, eq=False)
class Dosing:
    """All that a dose-response is measured with."""

    encoder: TextEncoderSpec
    texts: Sequence[str]
    groups: Ints
    behaviour: Behaviour | tuple[Answer, Answer]
    neutral: Sequence[str]
    label: str  # that is steered towards
    step: Floats  # [width]: what a strength of 1 adds
    controls: Floats  # [draws, width], of length 1
    probe_p_value: float | None
    strengths: Sequence[float]  # rising, with 0 among them
    generations: int


class Doser:
    """A runner of one dose-response."""

    @plain_torch()
    def __init__(self, dosing: Dosing, fits: Sequence[Fit], device: str) -> None:
        self._dosing, self._device, texts = dosing, device, [*dosing.texts, *dosing.neutral]
        self._read = fits[0].representation
        self._runner = runner = Runner(dosing.encoder, self._read.wholes, device, whole=True)
        reading = model_reading(dosing.encoder, runner, *lay_out(texts)[:2])
        inputs = [Numbered(*each) for each in enumerate(reading.inputs(range(len(texts))))]
        self._inputs, neutral = inputs[: len(dosing.texts)], inputs[len(dosing.texts) :]
        behaviour = dosing.behaviour
        self._observer = observer = Observer(runner, behaviour if callable(behaviour) else None)
        observer.need_tokens("dose_response")
        self._name, self._odds = observer.name, None
        if not callable(behaviour):
            self._answering = Answering(runner, observer)
            given = [each.input for each in self._inputs]
            self._odds = self._answering.odds(given, [behaviour] * len(given))
            self._name = "log odds of {} over {}".format(
                *map(self._answering.spelt, self._odds.tokens[0])
            )
        with runner.opened.running():
            self._taps = [editable(runner.opened.stack, tap) for tap in runner.taps]
        self._below = blocks_to_skip(runner.opened, min(self._taps, key=lambda tap: tap.layer))
        self._neutral = self._left_alone(neutral) if observer.predicts_tokens else []

    @plain_torch()
    def run(self, fits: Sequence[Fit]) -> list[Result]:
        dosing, blocks = self._dosing, dealt_blocks(self._dosing.groups)
        steps, costs = self._doses()
        changes = self._changes(steps)
        own, *controls = (
            Dosed(tuple(tuple(np.bincount(blocks, at).tolist()) for at in by_text), tuple(paid))
            for by_text, paid in zip(changes, costs, strict=True)
        )
        steered = Steered(
            self._name, tuple(dosing.strengths), tuple(np.bincount(blocks).tolist()), own,
            tuple(controls), dosing.probe_p_value, *self._generated(steps[0]),
        )  # fmt: skip
        test = SplitSummary(len(np.unique(dosing.groups)), (len(dosing.texts),), 0, None, None)
        none = SplitSummary(0, (0,), 0, None, None)
        about = Summary((dosing.label,), none, none, test), provenance(self._device)
        return [Result(fits[0], "solved", 0, 0, (), None, None, *about, steered=steered)]

    def _edit(self, step: Floats) -> Edit:
        return [*zip(self._taps, map(adding, in_whole_layers(self._read, step)), strict=True)]

    def _doses(self) -> tuple[Floats, list[list[float]]]:
        """Return the steps [1 + draws, strengths, width], and their costs if the model has any."""
        dosing, strengths = self._dosing, np.array(self._dosing.strengths)
        directions = np.vstack([dosing.step, dosing.controls * np.linalg.norm(dosing.step)])
        steps = strengths[:, None] * directions[:, None]
        if not self._neutral:
            return steps, [[] for _ in steps]
        costs = np.zeros(steps.shape[:2])
        costs[0] = [self._cost(step) if step.any() else 0 for step in steps[0]]
        with progress_bar("Matching costs", len(steps) - 1, "direction", leave=False) as bar:
            for own, paid in zip(steps[1:], costs[1:], strict=True):
                factor = 1.0  # that of the last, weaker dose is a good first guess
                for at in np.abs(strengths).argsort(kind="stable")[1:]:
                    factor, paid[at] = self._matched(own[at], costs[0, at], factor)
                    own[at] *= factor
                bar.update()
        check_finite(costs, "these strengths")
        return steps, costs.tolist()

    def _matched(self, step: Floats, wanted: float, factor: float) -> tuple[float, float]:
        """Return the factor on a step at which it costs about as much as `wanted`, and that cost.

        A small step's cost grows as its square. A secant on log scales finds a large one's power.
        """
        cost, power = self._cost(factor * step), 2.0
        for _ in range(_TRIES):
            if not (wanted > _NO_COST and cost > 0) or abs(log(cost / wanted)) <= _TOLERANCE:
                break
            if (better := min(factor * (wanted / cost) ** (1 / power), _FURTHEST)) == factor:
                break
            if (new := self._cost(better * step)) > 0:
                power = float(np.clip(log(new / cost) / log(better / factor), 0.5, 4))
            factor, cost = better, new
        return factor, cost

    def _left_alone(
        self, neutral: Sequence[Numbered]
    ) -> list[tuple[list[Numbered], LowerBlocks, Tensor]]:
        """Return each batch of neutral text, with its lower blocks and its log probabilities."""
        if (count := sum(len(each.input.text) for each in neutral)) > MOST_NEUTRAL_TOKENS:
            raise InputError(
                f"neutral has {count:,} tokens, and the limit is {MOST_NEUTRAL_TOKENS:,}"
            )
        batches = [(batch, LowerBlocks(self._below)) for batch in self._observer.batches(neutral)]
        return [(batch, lower, self._log_chances(batch, None, lower)) for batch, lower in batches]

    def _log_chances(
        self, batch: Sequence[Numbered], edit: Edit | None, lower: LowerBlocks
    ) -> Tensor:
        pairs = zip(self._observer.outputs(batch, edit, lower), batch, strict=True)
        logits = torch.cat(
            [own[each.input.text.start : each.input.text.stop] for own, each in pairs]
        )
        return logits.float().log_softmax(1)

    def _cost(self, step: Floats) -> float:
        """Return the KL divergence from the model left alone, in nats a token of neutral text."""
        total = 0.0
        for batch, lower, alone in self._neutral:
            gaps = alone - self._log_chances(batch, self._edit(step), lower)
            # A token that the model rules out has the logit -inf, and adds nothing.
            total += float((alone.exp() * gaps.masked_fill_(alone.isinf(), 0)).sum())
        return max(total, 0.0) / sum(len(alone) for *_, alone in self._neutral)

    def _changes(self, steps: Floats) -> Floats:
        """Return [1 + draws, strengths, texts]: the behaviour, less the unsteered model's."""
        found = np.zeros((*steps.shape[:2], len(self._inputs)))
        with progress_bar("Steering", len(steps) * len(self._inputs), "text", leave=False) as bar:
            for batch in self._observer.batches(self._inputs):
                rows, lower = [each.number for each in batch], LowerBlocks(self._below)
                alone = self._behaviour(batch, None, lower)
                for own, by_strength in zip(steps, found, strict=True):
                    for step, values in zip(own, by_strength, strict=True):
                        if step.any():
                            values[rows] = self._behaviour(batch, self._edit(step), lower) - alone
                    bar.update(len(batch))
        check_finite(found, "these strengths")
        return found

    def _behaviour(
        self, batch: Sequence[Numbered], edit: Edit | None, lower: LowerBlocks
    ) -> Floats:
        if self._odds is None:
            return self._observer.measure(batch, edit, lower)
        logits = self._answering.logits(batch, edit, lower)
        return self._odds(logits, [each.number for each in batch]).double().numpy()

    def _generated(
        self, steps: Floats
    ) -> tuple[tuple[str, ...], tuple[tuple[str, ...], ...], tuple[float, ...]]:
        """Return some prompts, their greedy continuations under each step, and how those repeat."""
        opened, limit = self._runner.opened, self._runner.limit or np.inf
        roomy = [each for each in self._inputs if len(each.input.ids) + _NEW_TOKENS <= limit]
        chosen = roomy[:: max(1, len(roomy) // max(1, self._dosing.generations))][
            : self._dosing.generations
        ]
        if not (chosen and self._observer.causal and opened.model.can_generate()):
            return (), (), ()
        texts, repeated = [], []
        for step in steps:
            with opened.running(), ExitStack() as hooks:
                for edit in self._edit(step):
                    hooks.enter_context(edited(opened.stack, *edit))
                new = [self._continued(each.input.ids[: each.input.text.stop]) for each in chosen]
            texts.append(tuple(map(self._runner.tokenizer.decode, new)))
            repeated.append(sum(map(_repeats, new)) / max(1, sum(map(len, new))))
        prompts = tuple(str(self._dosing.texts[each.number]) for each in chosen)
        return prompts, tuple(texts), tuple(repeated)

    def _continued(self, ids: list[int]) -> list[int]:
        batch = self._runner.opened.batch([ids])
        found = self._runner.opened.model.generate(
            input_ids=batch.ids, attention_mask=batch.mask, max_new_tokens=_NEW_TOKENS,
            pad_token_id=0, return_dict_in_generate=False,
            # The model's own settings might sample, or hide the repeats that steering causes.
            do_sample=False, num_beams=1, repetition_penalty=1.0, no_repeat_ngram_size=0,
        )  # fmt: skip
        new: list[int] = found[0, len(ids) :].tolist()
        return new


def _repeats(tokens: Sequence[int]) -> int:
    """Count the tokens that end a pair of tokens which has occurred before."""
    pairs = list(pairwise(tokens))
    return len(pairs) - len(set(pairs))
