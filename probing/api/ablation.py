"""`probing.ablate` and its result."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pandas as pd
from pydantic import BaseModel, Field

from probing.api.labelled import labelled
from probing.api.probes import named_probes
from probing.core.solvers import default_solver
from probing.core.tasks import ABLATION, LEAST_DRAWS
from probing.corpus.cells import Column
from probing.corpus.split_names import Splits
from probing.devices import Device, resolve_device
from probing.encoders import EncoderSpec, describe
from probing.encoders.description import all_layers, spaced_for
from probing.encoders.encoder_spec import (
    RESIDUAL,
    Bos,
    DeviceMap,
    Dtype,
    TemplateOptions,
    TextEncoderSpec,
)
from probing.engine.execute import Plan, execute
from probing.engine.grid import Grid
from probing.engine.sources.model import SubjectSource
from probing.engine.values import ObjectiveName, Seed, Several, Strength, Whole
from probing.errors import InputError
from probing.files import expand_home
from probing.findings import Findings, analyse
from probing.findings.text import lines
from probing.interventions.behaviour import Behaviour
from probing.interventions.subject import Subject
from probing.report import usage
from probing.report.folder import write_to
from probing.report.terminal import warning_lines
from probing.scanning.layers import Wanted, chosen_keys
from probing.training.options import TrainerOptions

if TYPE_CHECKING:  # matplotlib is slow to import
    from matplotlib.figure import Figure

_MOST_DRAWS = 1000
_USUAL_DRAWS, _USUAL_DIRECTIONS = 5, 19  # at least, and at least this many directions in all


class _Settings(BaseModel, title="ablate"):
    objective: ObjectiveName | None
    pooling: Literal["mean", "first", "last", "reply"]
    draws: Annotated[Whole, Field(ge=LEAST_DRAWS, le=_MOST_DRAWS)] | None
    seed: Seed
    C: Several[Strength] | None
    alpha: Several[Strength] | None


@dataclass(frozen=True)
class Ablation:
    """Print it for the answer."""

    _findings: Findings = field(repr=False)

    @property
    def layers(self) -> pd.DataFrame:
        """A row for each layer: `decodable`, `used`, and the figures behind them."""
        return self._findings.ablation.copy()

    @property
    def used(self) -> list[int]:
        """The layers where erasing the labels hurts clearly more than random erasure does."""
        return [int(layer) for layer in self.layers.layer[self.layers.used]]

    @property
    def warnings(self) -> list[str]:
        return list(self._findings.warnings)

    def plot(self) -> "Figure":
        """What is decodable and what is used, by layer."""
        from probing.report.drawing import draw
        from probing.report.sections.use import use_chart

        return draw(use_chart(self._findings, self._findings.profiles[0]))

    def report(self, path: str | Path) -> Path:
        """Write the report into a folder, or its page alone to a .html file. Returns the page."""
        return write_to(self._findings, path, source="the fits of one call of probing.ablate.")

    def __repr__(self) -> str:
        about = self._findings.profiles[0], self._findings.names, self._findings.units
        table = usage.sheet(*about)
        parts = lines(usage.sentences(*about)), f"{lines([table.caption])}\n{table}"
        return "\n\n".join(filter(None, [*parts, warning_lines(self.warnings)]))


def ablate(
    inputs: Any,
    labels: Any,
    *,
    model: Any,
    revision: str | None = None,
    layers: Wanted = "all",
    behaviour: Behaviour | None = None,
    groups: Column | None = None,
    splits: Splits | None = None,
    objective: str | None = None,
    pooling: Literal["mean", "first", "last", "reply"] = "mean",
    C: float | Sequence[float] | None = None,
    alpha: float | Sequence[float] | None = None,
    draws: int | None = None,
    seed: int = 0,
    cache: str | Path | None = None,
    tokenizer: Any = None,
    site: str = RESIDUAL,
    bos: Bos = True,
    as_written: bool | None = None,
    template_options: TemplateOptions = None,
    truncate: bool = False,
    trust_remote_code: bool = False,
    device: Device = "cpu",
    dtype: Dtype = "float32",
    device_map: DeviceMap | None = None,
    batch_size: int | None = None,
) -> Ablation:
    """Does the model use a label? Erases it inside the running model, one layer at a time.

    Args:
        inputs: texts or chats, or sentences as lists of words.
        labels: one for each text; for sentences, a list with one for each word. None is no label.
        model: a Hugging Face name or folder, or a loaded model with its `tokenizer`.
        behaviour: a loss, as a function of the model's logits for one input and that input's
            position. By default the next-token loss of a decoder, or a masked model's token loss.
        groups, splits: one value for each input. By default the groups are split 70/15/15.
        pooling: the tokens in which the label is sought, as for `scan` and `embed`.
        bos: on by default, so that a decoder's first token is erased and predicted like the rest.
        as_written: for sentences, as for `embed`.
        C, alpha: of the probes that show what is decodable. On many words, a few save much time.
        draws: of the random erasures: by default 19 for two classes, down to 5 for many.
        seed: draws those, and the split.
        cache: a folder that keeps vectors and results, so that a call carries on where it stopped.
            A loaded model or your own `behaviour` can change unseen, so they are never kept.

    The other arguments are those of `scan`.
    """
    settings = _Settings(
        objective=objective, pooling=pooling, draws=draws, seed=seed, C=C, alpha=alpha
    )
    if behaviour is not None and not callable(behaviour):
        raise InputError(f"behaviour must be a function of (logits, row), not {behaviour!r:.60}")
    given = labelled(inputs, labels, groups, splits, objective, settings.seed)
    spec = (TextEncoderSpec if given.whole_texts else EncoderSpec).of(
        model, tokenizer, pooling=pooling, site=site, bos=bos, truncate=truncate, dtype=dtype,
        trust_remote_code=trust_remote_code, device_map=device_map, batch_size=batch_size,
        revision=revision, as_written=as_written, template_options=template_options,
        device=device,
    )  # fmt: skip
    if not given.whole_texts:
        spec = spaced_for(spec, given.words)
    vectors = describe(spec, chosen_keys(layers, all_layers(spec), spec.name))
    first, examples = settings.seed * _MOST_DRAWS, given.examples
    rank = len(examples.classes) - (examples.labels.ndim == 1)
    count = settings.draws or max(_USUAL_DRAWS, ceil(_USUAL_DIRECTIONS / rank))
    solver = default_solver(given.data.objective)
    grid = Grid(
        named_probes([solver], {"C": settings.C, "alpha": settings.alpha}, []),
        tasks=[*ABLATION, "probing"],
        task_seeds=range(first, first + count),
    )
    subject = Subject(spec, given.words, examples, given.where)
    if behaviour:
        subject = replace(subject, behaviour=_by_position(behaviour, given.positions))
    root = None if cache is None or spec.loaded else expand_home(cache)
    with ExitStack() as stack:  # on the disk, so that memory does not grow with the corpus
        folder = root or Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        source = SubjectSource(subject, given.digest, folder)
        options = TrainerOptions(accelerator=resolve_device(device))
        plan = Plan(source, grid.fits(given.data, vectors), options, None if behaviour else root)
        return Ablation(analyse(execute(plan)))


def _by_position(behaviour: Behaviour, positions: Sequence[int]) -> Behaviour:
    return lambda logits, number: behaviour(logits, positions[number])
