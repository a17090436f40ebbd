"""Running a whole model, alone or with its states changed, and measuring what it gives."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from probing.core.examples import Floats
from probing.core.records import OWN_BEHAVIOUR
from probing.encoders.reading import Input
from probing.encoders.transformer.configs import is_decoder
from probing.encoders.transformer.lower_blocks import LowerBlocks
from probing.encoders.transformer.model_files import first_line
from probing.encoders.transformer.opening import Runner
from probing.encoders.transformer.sites import Change, Tap, edited
from probing.encoders.transformer.stack import Batch, by_piece, first_tensor, forward
from probing.errors import InputError

# Is given the model's output for one input, without padding, and that input's number.
Behaviour = Callable[[Tensor, int], Any]
Edit = Sequence[tuple[Tap, Change]]


class Numbered(NamedTuple):
    number: int  # of its sentence or text
    input: Input


class Observer:
    """A meter of the caller's `behaviour` or, with none, of a language model's loss."""

    def __init__(self, runner: Runner, behaviour: Behaviour | None) -> None:
        self._runner, self._opened, self._behaviour = runner, runner.opened, behaviour
        model, self._model_name = self._opened.model, runner.wanted.encoder
        if model.config.is_encoder_decoder:
            raise InputError(
                f"{self._model_name} needs a second text for its decoder. Choose another model"
            )
        self.causal = is_decoder(model.config)
        self._head = model.get_output_embeddings()
        usual = "next-token loss" if self.causal else "token loss"
        self.name = OWN_BEHAVIOUR if behaviour else usual

    @property
    def predicts_tokens(self) -> bool:
        """Whether the model gives a distribution over its vocabulary at each token of a text."""
        return self._head is not None and self._opened.model.config.model_type != "xlnet"

    def need_tokens(self, function: str) -> None:
        """Refuse a model that predicts no tokens, unless the caller says what to measure."""
        if self._behaviour is None and not self.predicts_tokens:
            raise InputError(
                f"{self._model_name} is a {type(self._opened.model).__name__}, which predicts no "
                "tokens of a plain text. Use a language model with its head, or give "
                f"probing.{function} a function as behaviour="
            )

    def batches(self, inputs: Sequence[Numbered]) -> Iterator[list[Numbered]]:
        batches = self._runner.batches([len(each.input.ids) for each in inputs])
        if self.causal and self._head is None:
            batches = [[at] for at in range(len(inputs))]  # a classifier would read the padding
        for batch in batches:
            yield [inputs[at] for at in batch]

    def counts(self, inputs: Sequence[Numbered]) -> list[int]:
        """Return, for each input, how many numbers its measure is the sum of."""
        return [1 if self._behaviour else len(self._scored(each.input)) for each in inputs]

    def measure(
        self, inputs: Sequence[Numbered], edit: Edit | None = None, lower: LowerBlocks | None = None
    ) -> Floats:
        """Return each input's measure. Calls on the same inputs may share the `lower` blocks."""
        outputs = self.outputs(inputs, edit, lower)
        by_token = outputs.ndim == 3 and outputs.shape[1] == _longest(inputs)
        with torch.no_grad():
            return np.array([
                self._of(output[: len(each.input.ids)] if by_token else output, each)
                for output, each in zip(outputs, inputs, strict=True)
            ])  # fmt: skip

    def outputs(
        self, inputs: Sequence[Numbered], edit: Edit | None = None,
        lower: LowerBlocks | None = None, *, at: Sequence[int] | None = None,
        with_gradient: bool = False,
    ) -> Tensor:  # fmt: skip
        """Return the model's first output, or only its logits `at` one position of each input."""
        opened, rows = self._opened, list(range(len(inputs)))
        batch = opened.batch([each.input.ids for each in inputs])

        def keep_answers(_: Any, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
            # In a small model the head is most of the work, and only one token needs it.
            if not arguments or arguments[0].shape[:2] != batch.ids.shape:
                return None
            return arguments[0][rows, at][:, None], *arguments[1:]

        with opened.running(), torch.set_grad_enabled(with_gradient), ExitStack() as hooks:
            for tap, change in edit or ():
                hooks.enter_context(edited(opened.stack, tap, change))
            if lower:
                hooks.enter_context(lower.run_once())
            if at is not None:
                hooks.enter_context(self._head.register_forward_pre_hook(_only_here(keep_answers)))
            outputs = first_tensor(forward(opened.model, batch))
            assert outputs is not None
            if at is None:
                return outputs
            return outputs[:, 0] if outputs.shape[1] == 1 else outputs[rows, at]

    def by_token(self, states: Tensor, tap: Tap, inputs: Sequence[Numbered]) -> Tensor:
        """Return a view [inputs, longest, width] of contiguous states at a tap."""
        shape = torch.empty(len(inputs), _longest(inputs))
        time_first = self._opened.stack.time_first and tap.in_block
        view = by_piece(states, Batch(shape, shape), time_first=time_first)
        assert view is not None
        return view

    def _scored(self, given: Input) -> range:
        return range(max(given.kept.start, self.causal), given.kept.stop)

    def _of(self, output: Tensor, given: Numbered) -> float:
        if self._behaviour is None:
            at, back = self._scored(given.input), int(self.causal)
            logits, tokens = (
                output[at.start - back : at.stop - back],
                given.input.ids[at.start : at.stop],
            )
            targets = torch.tensor(tokens, dtype=torch.long, device=logits.device)
            return float(cross_entropy(logits.float(), targets, reduction="sum"))
        found = self._behaviour(output.float(), given.number)
        try:
            value = float(found)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"behaviour must give one number: {first_line(error)}") from None
        if not torch.tensor(value).isfinite():
            raise InputError(f"behaviour gave {value} for input {given.number}")
        return value


def _only_here(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Return a hook that acts only in this thread, since the caller's may run the model too."""
    thread = threading.get_ident()
    return lambda *given: hook(*given) if threading.get_ident() == thread else None


def check_finite(measured: Floats, change: str) -> None:
    if not np.isfinite(measured).all():
        raise InputError(
            f"with {change}, the model gives NaN or infinity. Run it in float32 or bfloat16"
        )


def _longest(inputs: Sequence[Numbered]) -> int:
    return max(len(each.input.ids) for each in inputs)
