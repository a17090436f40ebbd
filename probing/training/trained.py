"""A trained probe as users hold it: raw vectors or texts in, predictions out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save
from torch import Tensor, nn

from probing.core.objectives import OBJECTIVES, Objective
from probing.core.solvers import SOLVERS, is_stepped
from probing.core.spec import Fit, plain
from probing.encoders.transformer.loaded import LoadedModel
from probing.encoders.vectors import Held, Tokens, dense
from probing.errors import InputError
from probing.files import expand_home, publish
from probing.torch_state import plain_torch
from probing.training.inputs import tensors, untransformed
from probing.training.probe_file import FORMAT, metadata
from probing.training.probe_inputs import Given, read_for, read_rivals
from probing.training.probes import make_network, token_weights
from probing.training.steering import spread_along, steering
from probing.training.track_record import Scored, TrackRecord
from probing.training.views import Views

SCALING = "scaling/"  # starts the names of the tensors that are not the network's
INPUT_SCALING, OUTPUT_SCALING = ("input_mean", "input_factor"), ("output_shift", "output_scale")
ERASER = ("eraser_proj_left", "eraser_proj_right", "eraser_bias")
SPREAD, CONTROL_DIRECTIONS = "spread", "control_directions"


class TrainedProbe(nn.Module):
    """A trained probe. Calling it maps vectors [n, features] to logits, or to numeric values.

    `classes` names the columns. The standardisation and erasure of its training are part of it.
    """

    input_mean: Tensor | None
    input_factor: Tensor | None
    output_shift: Tensor | None
    output_scale: Tensor | None
    spread: Tensor | None  # of the training vectors along each direction, if it can steer
    control_directions: Tensor | None  # [draws, features]: those of probes of shuffled labels
    p_value: float | None = None  # of the scan that trained it
    explained_by: tuple[str, ...] = ()  # the baselines or confounds that may explain that scan
    record: TrackRecord | None = None  # of that scan, if the probe can become a monitor

    # How a scan ran the model that reads texts. These suit one machine, so no file holds them.
    reader_device = "cpu"  # until the probe is moved: then the model goes where the probe is
    reader_options: Mapping[str, Any] = {}  # its `device_map` and `batch_size`
    open_reader: object = None  # holding it keeps the model loaded

    def __init__(
        self, fit: Fit, features: int, classes: Sequence[Any], network: nn.Module,
        scaling: Mapping[str, Tensor],
    ) -> None:  # fmt: skip
        super().__init__()
        self.recipe, self.features, self.classes = fit, features, tuple(classes)
        self.network = network
        self.reader: str | LoadedModel | None = None  # turns texts into its vectors, if known
        self.trust_remote_code = False  # of that model; never saved
        for name in (*INPUT_SCALING, *OUTPUT_SCALING, *ERASER, SPREAD, CONTROL_DIRECTIONS):
            self.register_buffer(name, scaling[name].cpu() if name in scaling else None)
        self.eval()

    @classmethod
    def of(
        cls, fit: Fit, features: int, classes: Sequence[Any], weights: Mapping[str, Tensor],
        scaling: Mapping[str, Tensor],
    ) -> Self:  # fmt: skip
        network = make_network(fit, features, len(classes))
        network.load_state_dict(weights)
        return cls(fit, features, classes, network, scaling)

    def to(self, *arguments: Any, **named: Any) -> Self:
        """Move the probe as any module. The model that reads its texts follows it."""
        super().to(*arguments, **named)
        targets = [*arguments[:1], named.get("device"), named.get("tensor")]
        if any(isinstance(each, str | int | torch.device | Tensor) for each in targets):
            self.reader_device, self.open_reader = "cpu", None
        return self

    def cpu(self) -> Self:
        return self.to("cpu")

    def __getstate__(self) -> dict[str, Any]:
        """Leave the model that is kept loaded out of a copy or a pickle."""
        state: dict[str, Any] = super().__getstate__()
        return state | {"open_reader": None}

    def forward(self, vectors: Any) -> Tensor:
        outputs: Tensor = self.network(self._prepared(as_tensor(vectors)))
        if self.output_shift is not None and self.output_scale is not None:
            return outputs * self.output_scale + self.output_shift
        return outputs

    @plain_torch()
    def outputs(self, inputs: Any, spans: Any = None, **given: Any) -> NDArray[np.float64]:
        """Return logits or values [n, K], for the arguments of `predict`."""
        (layers,), shape = read_for([self], inputs, Given(spans, **given))
        if self.recipe.probe.windows:
            return np.outer(Scored.of(self, layers, None).scores, [-0.5, 0.5])
        with torch.no_grad():
            parts = [self(part).cpu() for part in self.batches(layers)]
        return torch.cat(parts).double().numpy().reshape(*shape, *parts[0].shape[1:])

    @plain_torch()
    def attention(self, inputs: Any, **given: Any) -> list[list[tuple[str, float]]]:
        """Return each row's tokens with an attention probe's weights, which sum to 1 a span."""
        return weighed(self, read_for([self], inputs, Given(**given)).by_probe[0])

    def predict(
        self, inputs: Any, *, spans: Any = None, model: Any = None, tokenizer: Any = None,
        mask: Any = None,
    ) -> NDArray[Any]:  # fmt: skip
        """Return each row's class, set of labels or value: [n], or [n, K] for several columns.

        A structural probe takes the words of one sentence, and gives their distances or depths.

        Args:
            inputs: texts or chats, or just one; vectors [n, width], or a dict of them by layer; or
                a model's states [batch, tokens, width]. A probe of whole texts pools those as in
                its training, and any other probe gives a prediction for each token.
            model: reads the texts in place of the probe's own: a loaded model, a name or a folder.
            tokenizer: a loaded model's tokenizer. By default, that of the probe's own model.
            mask: [batch, tokens], with 0 for padding. For a probe of replies, 1 only in the reply.
        """
        objective = self._objective_of_single_inputs()
        outputs = self.outputs(inputs, spans, model=model, tokenizer=tokenizer, mask=mask)
        guesses = objective.guesses(outputs.reshape(-1, outputs.shape[-1]))
        named = objective.named(guesses, self.classes)
        return named.reshape(*outputs.shape[:2], *named.shape[1:]) if outputs.ndim > 2 else named

    def predict_proba(self, inputs: Any, **given: Any) -> NDArray[np.float64]:
        """Return probabilities [n, K] in the order of `classes`, for the arguments of `predict`."""
        found = self._objective_of_single_inputs().probabilities(self.outputs(inputs, **given))
        if found is None:
            raise InputError("this probe gives numbers, not probabilities: use predict")
        return found

    @plain_torch()
    def compare(self, *columns: Any, prompt: Any = None, **given: Any) -> NDArray[np.float64]:
        """Return the probability [rows, columns] that each text is the good one of its row.

        It is for a probe of `scan_pairs`, and takes two or more columns of texts or of vectors.
        """
        if not self.recipe.data.contrast or len(columns) < 2:
            raise InputError("compare takes two or more columns, and a probe from scan_pairs")
        vectors = read_rivals(self, columns, prompt, Given(**given))
        odds = np.diff(self.outputs(vectors)).reshape(-1, len(columns))
        chances = 1 / (1 + np.exp(-odds.clip(-500, 500)))
        return np.asarray(chances / chances.sum(1, keepdims=True))

    def _objective_of_single_inputs(self) -> Objective:
        if self.recipe.data.contrast:
            raise InputError(
                "this probe was trained on the differences within pairs, so it says nothing of one "
                "text alone. Use its compare(first, second)"
            )
        return OBJECTIVES[self.recipe.data.objective]

    def monitor(self, benign: Any, false_alarms: float = 0.01, **options: Any) -> Any:
        """Return a `Monitor` that flags at most this share of texts like the `benign` ones.

        It is the short form of `probing.monitor(probe, ...)`, which lists the options.
        """
        return import_module("probing").monitor(self, benign, false_alarms, **options)

    @property
    def direction(self) -> NDArray[np.float64]:
        """The weights of a linear probe, such that `vectors @ direction.T + bias` is its output.

        It is [features] for one numeric column, and for two classes, where that output is the log
        odds of the second. Otherwise it is [K, features].
        """
        return self._linear()[0]

    @property
    def bias(self) -> Any:
        """The intercept that goes with `direction`."""
        return self._linear()[1]

    def steering(
        self, model: Any, strength: float, *, label: Any = None, layer: int | None = None
    ) -> AbstractContextManager[None]:
        """Add the direction to every token at the probe's layer and site, inside a `with` block.

        Args:
            model: a loaded Hugging Face model. It is left as it was, also after an error.
            strength: how far to push, in standard deviations of the training vectors along the
                direction.
            label: the class or column to steer towards. Of two classes, by default the second.
            layer: where to act, by default the probe's own. A probe of your own vectors has none.
        """
        return steering(self, model, strength, label, layer)

    def save(self, path: str | Path) -> Path:
        """Write the probe as a safetensors file, which `probing.load_probe` opens."""
        with publish(path := expand_home(path)) as file:
            file.write(self.as_bytes())
        return path

    def as_bytes(self, monitor: str | None = None) -> bytes:
        """Return the probe's file. That of a `monitor` also holds the line of its result."""
        classes = [
            name if isinstance(name, str | int | float) else str(name) for name in self.classes
        ]
        reader = self.reader if isinstance(self.reader, str) else None
        header = {"format": FORMAT, "fit": plain(self.recipe), "features": self.features}
        header |= {"classes": classes, "reader": reader, "p_value": self.p_value}
        header |= {"explained_by": self.explained_by} if self.explained_by else {}
        tensors = self.saved_tensors()
        if self.record:
            header["record"], tensors = self.record.header, tensors | self.record.tensors
        header |= {"monitor": monitor} if monitor else {}
        tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
        return save(tensors, metadata(header, save(tensors)))

    def saved_tensors(self) -> dict[str, Tensor]:
        beside = {SCALING + name: tensor for name, tensor in self.named_buffers(recurse=False)}
        return self.network.state_dict() | beside

    @torch.no_grad()
    def rescale(self, slope: float, shift: float) -> None:
        """Multiply a linear probe's log odds by a positive `slope`, and add `shift` to them."""
        (layer,) = self.network.children()
        assert isinstance(layer, nn.Linear)
        halves = layer.bias.new_tensor([-0.5, 0.5])
        layer.weight.copy_(halves[:, None] * slope * layer.weight.diff(dim=0))
        layer.bias.copy_(halves * (slope * layer.bias.diff() + shift))

    @property
    def exclusive(self) -> bool:
        """Whether its outputs are classes of which an example has just one."""
        return OBJECTIVES[self.recipe.data.objective].exclusive

    @property
    def _eraser(self) -> Any:
        if getattr(self, ERASER[0]) is None:
            return None
        from concept_erasure import LeaceEraser  # slow to import

        return LeaceEraser(*(getattr(self, name) for name in ERASER))

    def _linear(self) -> tuple[NDArray[np.float64], Any]:
        layers = list(self.network.children()) or [self.network]
        if len(layers) > 1 or type(layers[0]) is not nn.Linear:
            raise InputError('only a linear probe has a direction; try probe="logistic" or "ridge"')
        weight, bias = (each.detach().double() for each in (layers[0].weight, layers[0].bias))
        if eraser := self._eraser:
            removed = weight @ eraser.proj_left.double() @ eraser.proj_right.double()
            weight, bias = weight - removed, bias + removed @ eraser.bias.double()
        if self.input_mean is not None and self.input_factor is not None:
            weight = weight * self.input_factor
            bias = bias - weight @ self.input_mean.double()
        if self.output_shift is not None and self.output_scale is not None:
            weight = weight * self.output_scale[:, None]
            bias = bias * self.output_scale + self.output_shift
        elif len(bias) == 2 and self.exclusive:
            weight, bias = weight.diff(dim=0), bias.diff()
        weights, biases = weight.cpu().numpy(), bias.cpu().numpy()
        return (weights[0], float(biases[0])) if len(biases) == 1 else (weights, biases)

    def _prepared(self, vectors: Tensor) -> Tensor:
        if self.input_mean is not None and self.input_factor is not None:
            vectors = (vectors - self.input_mean) * self.input_factor
        return self._eraser(vectors) if self._eraser else vectors

    def batches(self, layers: Sequence[Held]) -> Iterator[Tensor]:
        """Yield the vectors that were read for this probe, some rows at a time, on its device."""
        for part in tensors(layers, self.recipe.representation.width):
            if (width := part.shape[-1]) != self.features:
                raise InputError(f"this probe reads {self.features} features, not {width}")
            yield part.to(next(self.parameters()))


@plain_torch()
def weighed(probe: TrainedProbe, layers: Sequence[Held]) -> list[list[tuple[str, float]]]:
    if not (isinstance(tokens := layers[0], Tokens) and SOLVERS[probe.recipe.probe.solver].pools):
        raise InputError('only probe="attention" weighs tokens')
    with torch.no_grad():
        parts = (token_weights(probe.network, probe._prepared(p)) for p in probe.batches(layers))
        rows = [row.tolist() for part in parts for row in part.mT]
    return [
        [
            (tokens.pieces[start + at], weights[at])
            for start, count, weights in zip(*runs, strict=False)
            for at in range(count)
        ]
        for runs in zip(tokens.starts.tolist(), tokens.counts.tolist(), rows, strict=True)
    ]


def kept_beside(fit: Fit, weights: Mapping[str, Tensor], views: Views) -> dict[str, Tensor]:
    """Return the tensors that a trained probe needs besides its weights, such as its scaling."""
    view = views[fit]
    if is_stepped(fit) or not weights:
        return view.scaling
    probe = TrainedProbe.of(fit, view.inputs.width, views.examples.classes, weights, view.scaling)
    spread = spread_along(probe, untransformed(view.inputs), views.tensor(views.stage.train))
    return view.scaling | {SPREAD: spread}


def as_tensor(vectors: Any) -> Tensor:
    if isinstance(vectors, Tensor):
        return vectors
    return torch.tensor(dense(vectors), dtype=torch.float32, device="cpu")
