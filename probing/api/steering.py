"""`probing.dose_response` and its result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from probing.core.objectives.numbering import number
from probing.corpus.cells import Column, cells, complete
from probing.devices import Device, resolve_device
from probing.encoders import describe
from probing.encoders.encoder_spec import TextEncoderSpec
from probing.encoders.reading import parts_of
from probing.encoders.texts import as_texts
from probing.engine.values import Real, Seed, Several, Whole
from probing.errors import InputError
from probing.files import expand_home
from probing.findings.intervals import Estimate
from probing.findings.names import at_revision
from probing.findings.text import lines
from probing.interventions.behaviour import Behaviour
from probing.interventions.dose_response import responses, with_random_ones
from probing.report.dose_response import Doses
from probing.report.folder import write_alone, write_files
from probing.training.steering import layer_for, step_of
from probing.training.trained import TrainedProbe, reader_of

if TYPE_CHECKING:  # matplotlib is slow to import
    from matplotlib.figure import Figure


class _Settings(BaseModel, title="dose_response"):
    strengths: Several[Real]
    draws: Annotated[Whole, Field(ge=19, le=1000)]  # fewer could not give p <= 0.05
    seed: Seed


@dataclass(frozen=True)
class DoseResponse:
    """Print it for the answer."""

    _doses: Doses = field(repr=False)

    @property
    def steers(self) -> bool:
        """The slope is clearly not 0, and steeper than those of random directions (p <= 0.05)."""
        return self._doses.steers

    @property
    def slope(self) -> Estimate:
        """The change in the behaviour for each unit of strength."""
        return self._doses.slope

    @property
    def p_value(self) -> float:
        return self._doses.p_value

    @property
    def curve(self) -> pd.DataFrame:
        """A row for each strength: the mean `change`, and the range of the random directions."""
        return self._doses.table()

    def plot(self) -> "Figure":
        from probing.report.drawing import draw

        return draw(self._doses.chart())

    def report(self, path: str | Path) -> Path:
        """Write the page and its files into a folder, or the page alone to a .html file."""
        from probing.report.page import with_files

        if (path := expand_home(path)).suffix == ".html":
            return write_alone(self._doses.document(), path)
        return write_files(path, with_files(self._doses.document(), {}))

    def __repr__(self) -> str:
        return f"{lines(self._doses.sentences())}\n{self._doses.sheet()}"


def dose_response(
    probe: TrainedProbe,
    texts: Column,
    behaviour: Behaviour,
    *,
    model: Any = None,
    revision: str | None = None,
    tokenizer: Any = None,
    strengths: Sequence[float] = (-2, -1, 1, 2),
    draws: int = 19,
    label: Any = None,
    layer: int | None = None,
    groups: Column | None = None,
    seed: int = 0,
    device: Device = "cpu",
) -> DoseResponse:
    """How a behaviour changes as a probe's direction is added, beside random ones of its norm.

    Args:
        probe: a solved probe, such as `scan(...).best.probe`.
        texts: or chats, for the model to read. Use others than the probe was trained on.
        behaviour: a function of the model's logits for one text, and that text's position.
        model: by default the probe's own. A loaded one needs its `tokenizer`, and a hub name may
            have a `revision`.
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
    if model is None and any(each is not None for each in (layer, tokenizer, revision)):
        raise InputError("layer=, revision= and tokenizer= go with model=")
    if model is None:
        spec = reader_of(probe, "give model=")
    else:
        same = {key: getattr(place, key) for key in ("site", "final_norm", "truncate")}
        spec = TextEncoderSpec.of(
            model, tokenizer, **same, revision=revision, pooling="last", device=device,
            bos=place.bos or None, template_options=place.template_options or None,
        )  # fmt: skip
        (place,) = describe(spec, [layer_for(probe, spec.name, layer)])
    place = replace(
        place, pooling="last", width=place.width // parts_of(place.pooling)
    )  # nothing is pooled, so no text needs a reply
    inputs = as_texts("texts", texts)
    related = np.arange(len(inputs))
    if groups is not None:
        related = number("groups", complete("groups", cells("groups", groups, len(inputs))))[0]
    doses = sorted({0.0, *settings.strengths})
    steps = with_random_ones(step, settings.draws, settings.seed)
    changes = responses(spec, place, inputs, behaviour, steps, doses, resolve_device(device))
    name = at_revision(place.encoder.rsplit("/", 1)[-1], place.revision_name)
    return DoseResponse(Doses(f"layer {place.layer} of {name}", doses, changes, related))
