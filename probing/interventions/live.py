"""A monitor's scores for the tokens that a model reads, from the model's own forward passes."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from probing.core.windows import WHOLE, first_above
from probing.errors import InputError
from probing.torch_state import has_turn, one_at_a_time
from probing.training.probe_inputs import tokenizer_for
from probing.training.steering import layers_for
from probing.training.token_scores import NOT_FOR_TOKENS, log_odds, window_of
from probing.training.trained import TrainedProbe

if TYPE_CHECKING:  # imports transformers
    from probing.interventions.passes import Pass

_NO_START_TOKEN = (
    "This probe reads each text after a start token, and a prompt here has none, so its scores are "
    "not those that the threshold was set on. Put the tokenizer's bos_token before each prompt, or "
    'scan with tokens="all", which reads a text as generate does'
)

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Sequence:
    scores: list[float] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    alarm: int | None = None  # the end of the first full window above the threshold
    ended: bool = True  # only `generate` knows that more is to come


class _Progress(threading.local):
    """Where one thread is in running the model."""

    reading: "Pass | None" = None
    length: int = 0  # of the sequences that `generate` has had the model read

    def __init__(self) -> None:
        self.states: dict[int, Tensor] = {}  # of the pass under way, by the probe's layer
        self.passes: list[tuple[Tensor, Tensor, Tensor]] = []  # since generate's last step
        self.generated: list[_Sequence] = []
        self.fed: list[_Sequence] = []  # outside generate


class Live:
    """The sequences that a model has read inside a `watch` block, in the order of their coming.

    A token is scored when the model reads it, so the very last one that is generated has no score.
    """

    def __init__(
        self, probe: TrainedProbe, threshold: float, starts: set[int] | None,
        check_length: Callable[[float], None] | None,
    ) -> None:  # fmt: skip
        self._probe, self._threshold, self._window = probe, threshold, window_of(probe)
        self._starts, self._check_length = starts, check_length
        self._read, self._now = probe.recipe.representation, _Progress()
        self._sequences: list[_Sequence] = []
        self._no_alarms = NOT_FOR_TOKENS if self._window is None else None  # and why

    @property
    def scores(self) -> list[list[float]]:
        """The token scores of each sequence. Each list grows as the model reads."""
        return [each.scores for each in self._sequences]

    @property
    def tokens(self) -> list[list[int]]:
        """The IDs of the tokens that were scored, for each sequence."""
        return [each.tokens for each in self._sequences]

    @property
    def first_alarms(self) -> list[int | None]:
        """The place of each sequence's first alarm in its `scores`, or None if it has none."""
        self._need_alarms()
        return [self._alarm(each) for each in self._sequences]

    @property
    def flags(self) -> list[bool]:
        """Whether each sequence has raised an alarm."""
        return [place is not None for place in self.first_alarms]

    @cached_property
    def stopping_criteria(self) -> Any:
        """Criteria for `generate`, which end each sequence at the token after its alarm."""
        from transformers import StoppingCriteriaList

        self._need_alarms()
        if self._window == WHOLE:
            raise InputError(
                "this probe takes the mean of a whole text, so it has no alarm before the end. To "
                'stop early, scan with tokens= and a rule such as combine="max" or combine=8'
            )
        return StoppingCriteriaList([self._has_alarm])

    def _has_alarm(self, input_ids: Tensor, scores: Any, **_: Any) -> Tensor:
        self._need_alarms()
        if not self._now.generated or all(each.ended for each in self._now.generated):
            raise InputError("these stopping criteria work only inside their own watch block")
        alarms = [each.alarm is not None for each in self._now.generated]
        return torch.tensor(alarms, device=input_ids.device)

    def _need_alarms(self) -> None:
        if self._no_alarms:
            raise InputError(self._no_alarms)

    def _alarm(self, sequence: _Sequence) -> int | None:
        window = self._window or WHOLE
        if sequence.ended and not 0 < window <= len(sequence.scores):
            return first_above(np.array(sequence.scores), window, self._threshold)
        return sequence.alarm

    def begin_generating(self) -> None:
        self._now.generated, self._now.passes = [], []

    def before(self, reading: "Pass") -> None:
        self._now.reading, self._now.states = reading, {}

    def keep(self, layer: int, states: Tensor) -> Tensor:
        """Note the states at one of the probe's layers, and hand them on as they are."""
        if self._now.reading is not None:
            self._now.states[layer] = states.detach().to(torch.float32, copy=True)
        return states

    def after(self) -> None:
        now = self._now
        if (reading := now.reading) is None or not now.states:
            return
        count, parts = reading.ids.numel(), self._read.parts
        layers = [now.states[at].reshape(count, -1) for at in sorted(now.states)]
        now.reading, now.states = None, {}
        if parts:
            chosen = (own[:, part.columns].cpu() for own, part in zip(layers, parts, strict=True))
            layers = [torch.cat([*chosen], 1)]
        if layers[0].shape[1] != self._probe.features:
            raise InputError(
                f"the probe reads {self._probe.features} features, but this place in the model has "
                f"{layers[0].shape[1]}. Watch the model that it was trained on"
            )
        with torch.autocast(next(self._probe.parameters()).device.type, enabled=False):
            scores = log_odds(self._probe, layers[0]).view(reading.ids.shape)
        if reading.generating:
            now.passes.append((reading.ids, reading.real, scores))
        elif reading.continues and len(now.fed) == len(scores):
            self._add(now.fed, reading.ids, reading.real, scores)
        else:
            if self._read.of_reply:
                log.warning(
                    "This monitor reads replies, and outside generate a first pass is all prompt"
                )
            now.fed = self._begin(reading.ids, reading.real, scores, continued=reading.continues)

    def stepped(self, sequences: Tensor) -> None:
        from probing.interventions.passes import ONE_AT_A_TIME

        now = self._now
        if not now.passes:
            raise InputError(ONE_AT_A_TIME)
        ids, real, scores = (torch.cat(each, 1) for each in zip(*now.passes, strict=True))
        now.passes, before, now.length = [], now.length, sequences.shape[1] - 1
        # What was read must be the sequences' last tokens, but for the new one. Embeddings are -1.
        if ids[0, 0] >= 0 and not ids.equal(sequences[:, :-1][:, -ids.shape[1] :].to(ids.device)):
            raise InputError(ONE_AT_A_TIME)
        if not now.generated:
            now.generated = self._begin(ids, real, scores, continued=now.length > ids.shape[1])
            for each in now.generated:
                each.ended = False
        elif now.length == before + 1:  # without a cache, a pass reads all tokens again
            going = torch.tensor([[not each.ended] for each in now.generated])
            self._add(now.generated, ids[:, -1:], going, scores[:, -1:])
        else:
            raise InputError(ONE_AT_A_TIME)

    def ended(self, done: list[bool]) -> None:
        for sequence, is_done in zip(self._now.generated, done, strict=True):
            sequence.ended = is_done

    def _begin(
        self, ids: Tensor, real: Tensor, scores: Tensor, *, continued: bool
    ) -> list[_Sequence]:
        """Start a sequence for each row of a prompt, of which a cache may hold the first tokens."""
        new, real = [_Sequence() for _ in ids], real.cpu()
        self._sequences += new
        first = real & (real.cumsum(1) == 1) & (not continued)
        if self._starts and not self._no_alarms and {*ids.cpu()[first].tolist()} - self._starts:
            log.warning("%s", _NO_START_TOKEN)
            self._no_alarms = _NO_START_TOKEN
        if not self._read.of_reply:
            self._add(new, ids, real & ~first if self._read.skips_first else real, scores)
        return new

    def _add(
        self, sequences: Sequence[_Sequence], ids: Tensor, kept: Tensor, scores: Tensor
    ) -> None:
        window, rows = self._window, zip(ids.tolist(), kept.tolist(), scores.tolist(), strict=True)
        for sequence, row in zip(sequences, rows, strict=True):
            start = max(0, len(sequence.scores) - (window or 1) + 1)
            for token, is_kept, score in zip(*row, strict=True):
                if is_kept:
                    sequence.tokens.append(token)
                    sequence.scores.append(score)
            if window and sequence.alarm is None:
                recent = np.array(sequence.scores[start:])
                place = first_above(recent, window, self._threshold, ended=False)
                sequence.alarm = None if place is None else start + place
            if self._check_length:
                self._check_length(len(sequence.scores))


@contextmanager
def watch(
    probe: TrainedProbe, threshold: float, model: Any, layer: int | None,
    check_length: Callable[[float], None] | None,
) -> Iterator[Live]:  # fmt: skip
    """Score what the model reads until the block ends. The caller's block holds no lock of ours."""
    if not hasattr(model, "config") or not hasattr(model, "named_modules"):
        raise InputError(f"watch needs a loaded Hugging Face model, not {model!r:.60}")
    read = probe.recipe.representation
    if model.config.is_encoder_decoder or read.mix:
        kind = (
            "a mix of layers" if read.mix else "an encoder-decoder, whose probe reads the encoder"
        )
        raise InputError(f"watch cannot follow {kind}. Use flag on the texts")
    with ExitStack() as hooks:
        with one_at_a_time():
            from probing.encoders.transformer.loaded import name_of, uncompiled
            from probing.encoders.transformer.opening import loaded_place
            from probing.encoders.transformer.pieces import marker_ids
            from probing.encoders.transformer.sites import editable, edited
            from probing.interventions.passes import following

            starts = marker_ids(tokenizer_for(probe, model)) if read.bos else None
            live, taps = Live(probe, threshold, starts, check_length), []
            layers = layers_for(probe, name_of(model), layer, "watches")
            for whole, at in zip(read.wholes, layers, strict=True):
                with loaded_place(model, whole, at) as (stack, tap):
                    taps.append(editable(stack, tap))
            hooks.enter_context(uncompiled())
            for at, tap in enumerate(taps):
                keep = partial(live.keep, at)
                hooks.enter_context(edited(stack, tap, keep, also_here=lambda: not has_turn()))
            hooks.enter_context(following(model, live))
        yield live
