"""Measuring what a whole model does with each input, alone or as a direction is added in doses."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from probing.core.examples import Floats
from probing.core.spec import OWN_BEHAVIOUR, Representation
from probing.core.streams import Stream
from probing.encoders.encoder_spec import TextEncoderSpec
from probing.encoders.extraction import model_reading
from probing.encoders.reading import Input
from probing.encoders.texts import lay_out
from probing.encoders.transformer.configs import is_decoder
from probing.encoders.transformer.lower_blocks import LowerBlocks, blocks_to_skip
from probing.encoders.transformer.model_files import first_line
from probing.encoders.transformer.opening import Runner
from probing.encoders.transformer.sites import Change, Tap, adding, editable, edited
from probing.encoders.transformer.stack import first_tensor, forward
from probing.errors import InputError
from probing.progress import progress_bar
from probing.torch_state import plain_torch

# Is given the model's output for one input, without padding, and that input's number.
Behaviour = Callable[[Tensor, int], Any]


class Numbered(NamedTuple):
    number: int  # of its sentence or text
    input: Input


class Observer:
    """A meter of the caller's `behaviour` or, with none, of a language model's loss."""

    def __init__(self, runner: Runner, behaviour: Behaviour | None) -> None:
        self._runner, self._opened, self._behaviour = runner, runner.opened, behaviour
        model, name = self._opened.model, runner.wanted.encoder
        if model.config.is_encoder_decoder:
            raise InputError(f"{name} needs a second text for its decoder. Choose another model")
        self.causal = is_decoder(model.config)
        if behaviour is None and model.get_output_embeddings() is None:
            raise InputError(
                f"{name} is a {type(model).__name__}, which predicts no tokens. Use a language "
                "model with its head, or give probing.ablate a behaviour="
            )
        if behaviour is None and model.config.model_type == "xlnet":
            raise InputError(
                f"{name} has no loss on a plain text. Give probing.ablate a behaviour="
            )
        usual = "next-token loss" if self.causal else "token loss"
        self.name = OWN_BEHAVIOUR if behaviour else usual

    def batches(self, inputs: Sequence[Numbered]) -> Iterator[list[Numbered]]:
        batches = self._runner.batches([len(each.input.ids) for each in inputs])
        if self.causal and self._opened.model.get_output_embeddings() is None:
            batches = [[at] for at in range(len(inputs))]  # a classifier would read the padding
        for batch in batches:
            yield [inputs[at] for at in batch]

    def counts(self, inputs: Sequence[Numbered]) -> list[int]:
        """Return, for each input, how many numbers its measure is the sum of."""
        return [1 if self._behaviour else len(self._scored(each.input)) for each in inputs]

    def measure(
        self,
        inputs: Sequence[Numbered],
        edit: tuple[Tap, Change] | None = None,
        lower: LowerBlocks | None = None,
    ) -> Floats:
        """Return each input's measure. Calls on the same inputs may share the `lower` blocks."""
        opened = self._opened
        batch = opened.batch([each.input.ids for each in inputs])
        with opened.running(), edited(opened.stack, *edit) if edit else nullcontext():
            with lower.run_once() if lower else nullcontext():
                outputs = first_tensor(forward(opened.model, batch))
            assert outputs is not None
            by_token = outputs.ndim == 3 and outputs.shape[1] == batch.ids.shape[1]
            return np.array([
                self._of(output[: len(each.input.ids)] if by_token else output, ids, each)
                for output, ids, each in zip(outputs, batch.ids, inputs, strict=True)
            ])  # fmt: skip

    def _scored(self, given: Input) -> range:
        return range(max(given.kept.start, self.causal), given.kept.stop)

    def _of(self, output: Tensor, ids: Tensor, given: Numbered) -> float:
        if self._behaviour is None:
            at, back = self._scored(given.input), int(self.causal)
            logits, tokens = output[at.start - back : at.stop - back], ids[at.start : at.stop]
            return float(cross_entropy(logits.float(), tokens.to(logits.device), reduction="sum"))
        found = self._behaviour(output.float(), given.number)
        try:
            value = float(found)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"behaviour must give one number: {first_line(error)}") from None
        if not torch.tensor(value).isfinite():
            raise InputError(f"behaviour gave {value} for input {given.number}")
        return value


def with_random_ones(step: Floats, draws: int, seed: int) -> Floats:
    """Return [1 + draws, width]: the step, and uniformly random steps of its norm."""
    noise = Stream.STEERED.generator(seed).standard_normal((draws, len(step)))
    return np.vstack([step, noise / np.linalg.norm(noise, axis=1)[:, None] * np.linalg.norm(step)])


@plain_torch()
def responses(
    spec: TextEncoderSpec, layer: Representation, texts: Sequence[str], behaviour: Behaviour,
    steps: Floats, strengths: Sequence[float], device: str,
) -> Floats:  # fmt: skip
    """Return [steps, strengths, texts]: the behaviour, less that of the model left alone."""
    runner = Runner(spec, [layer], device, whole=True)
    reading = model_reading(spec, runner, *lay_out(texts)[:2])
    observer = Observer(runner, behaviour)
    found = np.zeros((len(steps), len(strengths), len(texts)))
    with runner.opened.running():
        tap = editable(runner.opened.stack, runner.taps[0])
    below = blocks_to_skip(runner.opened, tap)
    inputs = [Numbered(*each) for each in enumerate(reading.inputs(range(len(texts))))]
    with progress_bar("Steering", len(steps) * len(texts), "text", leave=False) as bar:
        for batch in observer.batches(inputs):
            numbers, lower = [each.number for each in batch], LowerBlocks(below)
            alone = observer.measure(batch, lower=lower)
            for step, by_strength in zip(torch.from_numpy(steps), found, strict=True):
                for strength, values in zip(strengths, by_strength, strict=True):
                    if strength:
                        edit = tap, adding(strength * step)
                        values[numbers] = observer.measure(batch, edit, lower) - alone
                bar.update(len(batch))
    return found
