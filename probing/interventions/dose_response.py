"""Measuring a behaviour as a direction is added to a running model, in growing doses."""

from collections.abc import Sequence

import numpy as np
import torch

from probing.core.examples import Floats
from probing.core.spec import Representation
from probing.core.streams import Stream
from probing.encoders.encoder_spec import TextEncoderSpec
from probing.encoders.passes import model_reading
from probing.encoders.texts import lay_out
from probing.encoders.transformer.editing import adding, editable
from probing.encoders.transformer.runner import Runner
from probing.interventions.behaviour import Behaviour, Numbered, Observer
from probing.progress import progress_bar
from probing.torch_state import plain_torch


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
    inputs = [Numbered(*each) for each in enumerate(reading.inputs(range(len(texts))))]
    with progress_bar("Steering", len(steps) * len(texts), "text", leave=False) as bar:
        for batch in observer.batches(inputs):
            numbers, alone = [each.number for each in batch], observer.measure(batch)
            for step, by_strength in zip(torch.from_numpy(steps), found, strict=True):
                for strength, values in zip(strengths, by_strength, strict=True):
                    if strength:
                        edit = tap, adding(strength * step)
                        values[numbers] = observer.measure(batch, edit) - alone
                bar.update(len(batch))
    return found
