"""`probing.dose_response`: adding a probe's direction to a running model, in doses."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from probing.api.encoder import Encoder, changed_options
from probing.api.intervention_results import DoseResponse
from probing.core.examples import Floats
from probing.core.interventions import FEWEST_CONTROLS, Intervention
from probing.core.objectives.numbering import number
from probing.core.spec import Data, Fit, Representation, content_hash, digest
from probing.corpus.cells import Column, cells, complete, shared_index
from probing.devices import Device, resolve_device
from probing.encoders.description import describe, dtype_of
from probing.encoders.encoder_spec import TextEncoderSpec
from probing.encoders.reading import parts_of
from probing.encoders.texts import as_texts, lay_out
from probing.encoders.transformer.model_files import locate
from probing.engine.execute import Plan, execute
from probing.engine.values import Real, Seed, Several, Whole
from probing.errors import InputError
from probing.files import expand_home
from probing.findings import analyse
from probing.findings.names import CALLERS
from probing.interventions.answers import Answer, as_answers
from probing.interventions.behaviour import Behaviour
from probing.interventions.doses import NEUTRAL, Doser, Dosing
from probing.option_names import advice
from probing.torch_state import one_at_a_time
from probing.training.options import TrainerOptions
from probing.training.probe_inputs import reader_of
from probing.training.steering import label_for, layers_for, step_of
from probing.training.trained import TrainedProbe

_OF_THE_MACHINE = {"dtype", "device_map", "batch_size", "trust_remote_code"}

log = logging.getLogger(__name__)


class _Settings(BaseModel, title="dose_response"):
    strengths: Several[Real]
    draws: Annotated[Whole, Field(ge=FEWEST_CONTROLS)] | None
    generations: Annotated[Whole, Field(ge=0)]
    seed: Seed


@advice()
@one_at_a_time()
def dose_response(
    probe: TrainedProbe,
    texts: Column,
    behaviour: Behaviour | tuple[Answer, Answer],
    *,
    model: Any = None,
    strengths: Sequence[float] = (-2, -1, 1, 2),
    label: Any = None,
    layer: int | None = None,
    groups: Column | None = None,
    neutral: Column = NEUTRAL,
    generations: int = 3,
    draws: int | None = None,
    seed: int = 0,
    cache: str | Path | None = None,
    device: Device = "cpu",
    **reading: Any,
) -> DoseResponse:
    """Measure what adding a probe's direction does to a behaviour, and what it costs the model.

    Args:
        probe: a solved probe, such as `scan(...).best.probe`. Only a scan's has controls.
        texts: or chats, for the model to read. Use others than the probe was trained on.
        behaviour: two answers, for the log odds of the first over the second; or a function of
            the model's logits for one text, and that text's position.
        model: the model to steer, by default the probe's own. `reading` holds its options, as
            for `Encoder`.
        strengths: how far to push, in standard deviations of the training vectors.
        label, layer: as for the probe's `steering`.
        groups: related texts, which the intervals keep together.
        neutral: texts that steering should leave alone, on which its cost is measured. By
            default, six English sentences.
        generations: how many of the texts a decoder continues at each strength.
        draws: use only so many of the probe's control directions. `seed` chooses them.
        cache: a folder that keeps the result, unless the model is loaded or `behaviour` a function.
    """
    settings = _Settings(strengths=strengths, draws=draws, generations=generations, seed=seed)
    if not isinstance(probe, TrainedProbe):
        raise InputError(
            f"dose_response needs a probe such as result.best.probe, not {probe!r:.60}"
        )
    if not callable(behaviour):
        behaviour = as_answers("behaviour, unless it is a function,", behaviour)
    if not any(settings.strengths):
        raise InputError(f"strengths={strengths!r} has no dose but 0")
    shared_index({"texts": texts, "groups": groups})
    step = step_of(probe, label)
    spec, place = _place(probe, model, layer, device, reading)
    inputs = as_texts("texts", texts)
    related = np.arange(len(inputs))
    if groups is not None:
        related = number("groups", complete("groups", cells("groups", groups, len(inputs))))[0]
    dosing = Dosing(
        spec, inputs, related, behaviour, as_texts("neutral", neutral),
        str(label_for(probe, label)), step, _controls(probe, settings), probe.p_value,
        sorted({0.0, *settings.strengths}), settings.generations,
    )  # fmt: skip
    cache = cache or getattr(model, "cache", None) if isinstance(model, Encoder) else cache
    root = None if cache is None or spec.loaded or callable(behaviour) else expand_home(cache)
    fit, options = _recipe(dosing, place, probe), TrainerOptions(accelerator=spec.device)
    plan = Plan(None, (fit,), options, root, intervener=partial(Doser, dosing))
    return DoseResponse(analyse(execute(plan)))


def _place(
    probe: TrainedProbe, model: Any, layer: int | None, device: Device, reading: Mapping[str, Any]
) -> tuple[TextEncoderSpec, Representation]:
    """Return the model to steer, and the place in it."""
    read, changed = probe.recipe.representation, changed_options(reading)
    wholes = read.wholes
    if model is None:
        if layer is not None or changed.keys() - _OF_THE_MACHINE:
            raise InputError("layer=, revision=, tokenizer= and the like go with model=")
        spec = reader_of(probe, "give model=")
        if spec.loaded and changed.keys() & {"dtype", "device_map"}:
            raise InputError("this probe's model is loaded already, in its own dtype and devices")
        spec = TextEncoderSpec(**dict(spec) | changed | {"device": resolve_device(device)})
        if "dtype" in changed:
            dtype = dtype_of(spec, locate(spec, read.revision, read.base_revision or None))
            wholes = [replace(each, dtype=dtype) for each in wholes]
    else:
        same = {key: getattr(read, key) for key in ("site", "final_norm", "truncate")}
        same |= {"bos": read.bos or None, "template_options": read.template_options or None}
        encoder = Encoder.of(model, {**same, **reading, "pooling": "last", "device": device})
        spec, layer = encoder.spec(TextEncoderSpec), encoder.layer if layer is None else layer
        wholes = list(describe(spec, layers_for(probe, spec.name, layer)))
    # Nothing is pooled, so no text needs a reply.
    wholes = [
        replace(
            each.untouched(),
            pooling="last",
            position=None,
            width=each.width // parts_of(each.pooling),
        )
        for each in wholes
    ]
    if not read.parts:
        return spec, wholes[0]
    if [each.width for each in wholes] != [each.width for each in read.wholes]:
        raise InputError(
            "this model's layers are not as wide as those that the probe was trained on"
        )
    parts = (replace(part, vectors=each) for part, each in zip(read.parts, wholes, strict=True))
    return spec, Representation.of_parts(tuple(parts))


def _controls(probe: TrainedProbe, settings: _Settings) -> Floats:
    """Return the control directions [draws, width] to use, of those that the probe holds."""
    if probe.control_directions is None:
        return np.zeros((0, probe.features))
    held = probe.control_directions.double().cpu().numpy()
    if settings.draws and settings.draws < len(held):
        return held[np.random.default_rng(settings.seed).permutation(len(held))[: settings.draws]]
    if settings.draws and settings.draws > len(held):
        log.warning(
            "This probe holds %d control directions. For more, scan with steering_controls=%d",
            len(held), settings.draws,
        )  # fmt: skip
    return held


def _recipe(dosing: Dosing, place: Representation, probe: TrainedProbe) -> Fit:
    texts = digest([lay_out(dosing.texts).digest, content_hash(dosing.groups)])
    data = Data(CALLERS, "table", probe.recipe.data.target, texts)
    given = [
        *(None if callable(dosing.behaviour) else dosing.behaviour, lay_out(dosing.neutral).digest),
        *(dosing.label, content_hash(dosing.step), content_hash(dosing.controls.ravel())),
        *(dosing.probe_p_value, dosing.strengths, dosing.generations),
    ]
    recipe = Intervention(draws=len(dosing.controls), digest=digest(given))
    return Fit(data, place, seed=0, task="steering", intervention=recipe)
