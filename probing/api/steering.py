"""`probing.dose_response` and its result."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from probing.api.encoder import Encoder, changed_options
from probing.core.objectives.numbering import number
from probing.corpus.cells import Column, cells, complete
from probing.devices import Device, resolve_device
from probing.encoders.description import describe
from probing.encoders.encoder_spec import TextEncoderSpec
from probing.encoders.reading import parts_of
from probing.encoders.texts import as_texts
from probing.engine.values import Real, Seed, Several, Whole
from probing.errors import InputError
from probing.files import expand_home
from probing.findings.names import at_revision
from probing.findings.text import lines
from probing.interventions.behaviour import Behaviour, responses, with_random_ones
from probing.report.dose_response import Doses
from probing.report.folder import write_alone, write_files
from probing.torch_state import one_at_a_time
from probing.training.steering import layer_for, step_of
from probing.training.trained import TrainedProbe, reader_of

if TYPE_CHECKING:  # matplotlib is slow to import
    from matplotlib.figure import Figure


class _Settings(BaseModel, title="dose_response"):
    strengths: Several[Real]
    draws: Annotated[Whole, Field(ge=19, le=1000)]  # fewer could not give p <= 0.05
    seed: Seed


class DoseResponse(Doses):
    """What `dose_response` found. Print it, or see `steers`, `slope`, `p_value` and `curve`."""

    def plot(self) -> "Figure":
        from probing.report.drawing import draw

        return draw(self.chart())

    def report(self, path: str | Path) -> Path:
        """Write the page and its files into a folder, or the page alone to a .html file."""
        from probing.report.page import with_files

        if (path := expand_home(path)).suffix == ".html":
            return write_alone(self.document(), path)
        return write_files(path, with_files(self.document(), {}))

    def __repr__(self) -> str:
        return f"{lines(self.sentences())}\n{self.sheet()}"


@one_at_a_time()
def dose_response(
    probe: TrainedProbe,
    texts: Column,
    behaviour: Behaviour,
    *,
    model: Any = None,
    strengths: Sequence[float] = (-2, -1, 1, 2),
    draws: int = 19,
    label: Any = None,
    layer: int | None = None,
    groups: Column | None = None,
    seed: int = 0,
    device: Device = "cpu",
    **reading: Any,
) -> DoseResponse:
    """Measure how a behaviour changes as a probe's direction is added, beside random directions.

    Args:
        probe: a solved probe, such as `scan(...).best.probe`.
        texts: or chats, for the model to read. Use others than the probe was trained on.
        behaviour: a function of the model's logits for one text, and that text's position.
        model: by default the probe's own. `reading` holds its options, as for `Encoder`.
        strengths: in units of the training vectors' spread along the direction.
        label, layer: as for the probe's `steering`.
        groups: related texts, which the intervals keep together.
    """
    settings = _Settings(strengths=strengths, draws=draws, seed=seed)
    if not isinstance(probe, TrainedProbe) or not callable(behaviour):
        raise InputError("dose_response needs a probe such as result.best.probe, and a function")
    if not any(settings.strengths):
        raise InputError(f"strengths={strengths!r} has no dose but 0")
    step, place = step_of(probe, label), probe.recipe.representation
    if model is None and (layer is not None or changed_options(reading)):
        raise InputError("layer=, revision=, tokenizer= and the like go with model=")
    if model is None:
        spec = reader_of(probe, "give model=")
    else:
        same = {key: getattr(place, key) for key in ("site", "final_norm", "truncate")}
        same |= {"bos": place.bos or None, "template_options": place.template_options or None}
        encoder = Encoder.of(model, same | reading | {"pooling": "last", "device": device})
        spec, device = encoder.spec(TextEncoderSpec), encoder.device
        layer = encoder.layer if layer is None else layer
        (place,) = describe(spec, [layer_for(probe, spec.name, layer)])
    # Nothing is pooled, so no text needs a reply.
    place = replace(place, pooling="last", width=place.width // parts_of(place.pooling))
    inputs = as_texts("texts", texts)
    related = np.arange(len(inputs))
    if groups is not None:
        related = number("groups", complete("groups", cells("groups", groups, len(inputs))))[0]
    doses = sorted({0.0, *settings.strengths})
    steps = with_random_ones(step, settings.draws, settings.seed)
    changes = responses(spec, place, inputs, behaviour, steps, doses, resolve_device(device))
    name = at_revision(place.encoder.rsplit("/", 1)[-1], place.revision_name)
    return DoseResponse(f"layer {place.layer} of {name}", doses, changes, related)
