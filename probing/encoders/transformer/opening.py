"""Opening a model's files, or the caller's module, on its devices, and reading batches with it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from probing.core.spec import ANSWER, Representation
from probing.devices import tell_of_idle_gpu
from probing.encoders import last_model
from probing.encoders.encoder_spec import DeviceMap, EncoderSpec
from probing.encoders.reading import parts_of
from probing.encoders.transformer import sites
from probing.encoders.transformer.configs import depth_of, text_config
from probing.encoders.transformer.loaded import LoadedModel, left_as_found, unwrapped
from probing.encoders.transformer.model_files import Model, locate
from probing.encoders.transformer.network import (
    load_model,
    load_tokenizer,
    stated_limit,
    text_network,
    untrained_model,
)
from probing.encoders.transformer.stack import TRIAL_INPUTS, TRIAL_LENGTH, Batch, Stack, find_stack
from probing.errors import InputError, memory_explained
from probing.torch_state import plain_torch

_TRIAL_TEXT = "a b c d e f g h i j k l m"
_SPECIAL_PIECES = 5  # most vocabularies start with theirs

# What `keep_open` returned, for as long as anything holds it. So many probes share one model.
_kept: "WeakValueDictionary[tuple[object, ...], OpenModel]" = WeakValueDictionary()
_STRATEGIES = ("auto", "balanced", "balanced_low_0", "sequential")  # other strings name a device
_CPU_BATCH_PIECES = 1024  # enough to fill a matmul, and few enough to stay in the cache
_GPU_BATCH_PIECES = 8192
# Beyond this, how BigBird or LongRoPE reads a text can depend on the longest one in its batch.
_LONGEST_PADDED = 512


def tokenizer_of(source: Model) -> Any:
    if isinstance(source, LoadedModel):
        return source.tokenizer
    kept = [each.tokenizer for each in _kept.values() if each.source == source]
    return kept[0] if kept else load_tokenizer(source)


def vocabulary_size(source: Model) -> float:
    return getattr(text_config(source.config), "vocab_size", None) or math.inf


class OpenModel:
    """A model on its devices, with its stack of blocks. One that is kept open is reused."""

    model: Any
    stack: Stack

    def __init__(
        self, source: Model, spec: EncoderSpec, tokenizer: Any, dtype: str,
        untrained_seed: int | None, device: str, *, whole: bool = False,
    ) -> None:  # fmt: skip
        self.source, self.tokenizer = source, tokenizer
        self.identity = source, dtype, untrained_seed, device, spec.device_map, whole
        kept = None if isinstance(source, LoadedModel) else _kept.get(self.identity)
        if kept is None:
            last_model.release()
        known = vocabulary_size(source)
        padding = tokenizer.pad_token_id or 0
        self._padding = padding if padding < known else 0  # masked, so any ID will do
        with memory_explained(source.name):
            self.model = (
                kept.model if kept else _model(source, spec, dtype, untrained_seed, device, whole)
            )
        self.network = text_network(self.model, source.name)
        self.device = _input_device(self.network)
        self.dtype: torch.dtype = next(self.network.parameters()).dtype
        pieces = [each for each in tokenizer(_TRIAL_TEXT)["input_ids"] if each < known] or [0]
        endless = cycle(pieces)
        trial = self.batch([[*islice(endless, TRIAL_LENGTH)] for _ in range(TRIAL_INPUTS)])
        with self.running():
            depth = depth_of(source.config, source.name)
            self.stack = (
                kept.stack if kept else find_stack(self.network, depth, trial, self._padding)
            )
        if last_model.is_keeping() and not isinstance(source, LoadedModel):
            last_model.hold(_kept.setdefault(self.identity, self))

    def batch(self, inputs: Sequence[Sequence[int]]) -> Batch:
        return Batch.of(inputs, self._padding, self.device)

    def read(self, taps: Sequence[sites.Tap], batch: Batch) -> list[Tensor | None]:
        with self.running():
            return sites.read(self.stack, taps, batch)

    @contextmanager
    def running(self) -> Iterator[None]:
        with memory_explained(self.source.name), left_as_found(self.model), torch.no_grad():
            yield


@plain_torch()
def keep_open(spec: EncoderSpec, read: Representation, device: str) -> OpenModel:
    """Open the model that gave `read`. While the result is held, it is read without loading."""
    source = locate(spec, read.revision, read.base_revision or None)
    opened = OpenModel(source, spec, tokenizer_of(source), read.dtype, read.untrained_seed, device)
    return _kept.setdefault(opened.identity, opened)


@plain_torch()
def site_widths(source: Model, spec: EncoderSpec, dtype: str, device: str) -> dict[int, int]:
    """Return the width of the module `spec.site` in each layer that has it. Only a run can tell."""
    seed = spec.seed if spec.untrained else None
    opened = OpenModel(source, spec, tokenizer_of(source), dtype, seed, device)
    taps = sites.taps_of(opened.stack, spec.site, opened.model)
    widths = {}
    for layer, states in zip(taps, opened.read([*taps.values()], opened.stack.trial), strict=True):
        if states is None:
            raise InputError(
                f"site={spec.site} does not run once on a text and give one vector for each piece. "
                "Choose another module"
            )
        widths[layer] = states.shape[2]
    return widths


@contextmanager
def loaded_place(
    module: Any, read: Representation, layer: int
) -> Iterator[tuple[Stack, sites.Tap]]:
    """Yield the stack of the caller's model, in eval mode, and the tap at the site of `read`."""
    model = unwrapped(module)
    name = type(model).__name__
    network, depth = text_network(model, name), depth_of(model.config, name)
    if isinstance(layer, bool) or layer not in range(-1, depth + 1):
        raise InputError(f"layer={layer!r} is out of range: {name} has layers 0 to {depth}")
    known = getattr(text_config(model.config), "vocab_size", None) or 1
    pieces = torch.arange(TRIAL_INPUTS * TRIAL_LENGTH).view(TRIAL_INPUTS, -1) + _SPECIAL_PIECES
    trial = Batch.of((pieces % known).tolist(), 0, _input_device(network))
    with left_as_found(model), torch.no_grad():
        stack, number = find_stack(network, depth, trial, 0), depth if layer == -1 else layer
        yield stack, sites.tap_at(stack, read.site, number, final_norm=read.final_norm, model=model)


def _model(
    source: Model, spec: EncoderSpec, dtype: str, untrained_seed: int | None, device: str,
    whole: bool,
) -> Any:  # fmt: skip
    """Return the model on the devices where it is to run."""
    device_map = dict(spec.device_map) if isinstance(spec.device_map, tuple) else spec.device_map
    if untrained_seed is not None:
        twin = untrained_model(source, untrained_seed, dtype)
        _place_untrained(twin, source, device, device_map)
        return twin
    if isinstance(source, LoadedModel):
        return source.unwrapped()
    model = load_model(source, dtype, device_map, whole)
    if not (device_map or getattr(model, "hf_device_map", None)):
        (model if whole else text_network(model, source.name)).to(device)
    return model


def _input_device(network: Any) -> torch.device:
    """Return the device for inputs: the CPU if weights are offloaded, as accelerate moves them."""
    device: torch.device = next(network.parameters()).device
    return torch.device("cpu") if device.type == "meta" else device


def _place_untrained(twin: Any, source: Model, device: str, device_map: DeviceMap | None) -> None:
    """Move the twin, whose weights were drawn on the CPU so that they are the same anywhere."""
    if isinstance(source, LoadedModel) and device == "cpu":  # the default, so the model decides
        trained = source.unwrapped()
        device_map = getattr(trained, "hf_device_map", None) or str(trained.device)
    if isinstance(device_map, str) and device_map in _STRATEGIES:
        _dispatch(twin, _inferred(twin, device_map))
    elif isinstance(device_map, Mapping):
        _dispatch(twin, _without_head(twin, device_map))
    else:
        text_network(twin, source.name).to(device_map or device)


def _dispatch(twin: Any, places: Mapping[str, Any]) -> None:
    from accelerate import dispatch_model

    # The weights are in memory already, so nothing is gained by the disk.
    dispatch_model(twin, {name: "cpu" if at == "disk" else at for name, at in places.items()})


def _inferred(twin: Any, strategy: str) -> Mapping[str, Any]:
    """Share the modules out as `from_pretrained` does for this strategy."""
    from accelerate.utils import get_balanced_memory, infer_auto_device_map

    whole_blocks = {"no_split_module_classes": list(twin._no_split_modules or ())}
    memory = None
    if strategy != "sequential":
        memory = get_balanced_memory(twin, low_zero=strategy == "balanced_low_0", **whole_blocks)
    places: Mapping[str, Any] = infer_auto_device_map(twin, memory, **whole_blocks)
    return places


def _without_head(twin: Any, device_map: Mapping[str, Any]) -> dict[str, Any]:
    """Rename a device map's modules for the twin, which has no head and so no prefix."""
    own = {*dict(twin.named_modules(remove_duplicate=False)), *twin.state_dict()}
    places = {}
    for name, place in device_map.items():
        first, _, rest = name.partition(".")
        if name in own:
            places[name] = place
        elif first in (twin.base_model_prefix, "model") and rest in own:
            places[rest] = place
    return places


class Runner:
    """A transformer that gives the states of representations of one pass, once `load` is called.

    With `whole`, the model's head is loaded and checked too, for those who run all of it.
    """

    limit: int | None  # the most pieces that the model reads at once, if it says
    passed_trees = 0, 0  # the longest input and the largest tree that it has been seen to read

    def __init__(
        self, spec: EncoderSpec, representations: Sequence[Representation], device: str,
        *, whole: bool = False,
    ) -> None:  # fmt: skip
        self._whole, self.batch_size = whole, spec.batch_size
        self.wanted = wanted = representations[0]
        self.widths = [each.width // parts_of(each.pooling) for each in representations]
        self.positions = [each.position for each in representations]
        self._spec, self._representations, self._device = spec, representations, device
        self._source = source = locate(spec, wanted.revision, wanted.base_revision or None)
        base_revision = source.base.revision if source.base else ""
        if (source.revision, base_revision) != (wanted.revision, wanted.base_revision):
            raise InputError(f"{spec.name} changed since its vectors were named. Run this again")
        self.tokenizer = tokenizer_of(source)

    def start_token(self) -> int:
        """Return the token to put first where the tokenizer puts none."""
        for kind in ("bos", "eos", "cls", "sep", "pad"):
            if (piece := getattr(self.tokenizer, f"{kind}_token_id")) is not None:
                return int(piece)
        raise InputError(
            f"{self.wanted.encoder} needs a start token in its first position, but its tokenizer "
            "has none. Give the tokenizer a bos_token, or set bos=false to read without one"
        )

    def load(self, inputs: Iterable[tuple[str, Sequence[int]]]) -> None:
        """Load the weights, after checking that the model knows the pieces of all `inputs`."""
        wanted, size = self.wanted, vocabulary_size(self._source)
        for text, ids in inputs:
            if max(ids, default=0) >= size:
                raise InputError(
                    f"the tokenizer of {wanted.encoder} reads {text!r:.80} as piece {max(ids)}, "
                    f"which has no embedding among the model's {size}. Save the model with its "
                    "own tokenizer"
                )
        self.opened = opened = OpenModel(
            self._source, self._spec, self.tokenizer, wanted.dtype, wanted.untrained_seed,
            self._device, whole=self._whole,
        )  # fmt: skip
        if opened.device.type == "cpu" and not self._spec.device_map:
            tell_of_idle_gpu()
        stack = opened.stack
        self.taps = [
            sites.tap_at(stack, r.site, r.layer or 0, final_norm=r.final_norm, model=opened.model)
            for r in self._representations
        ]
        self.limit = stated_limit(opened.network, self._source.config, self.tokenizer)

    @property
    def batch_pieces(self) -> int:
        return _CPU_BATCH_PIECES if self.opened.device.type == "cpu" else _GPU_BATCH_PIECES

    def batches(self, lengths: Sequence[int]) -> list[list[int]]:
        """Batch the non-empty inputs by number, longest first so a lack of memory shows early."""
        pieces = self.batch_pieces
        padded = _LONGEST_PADDED if self.opened.stack.ignores_padding else 0

        def fits(length: int, batch: list[int]) -> bool:
            longest = lengths[batch[0]]
            room = self.batch_size or pieces // longest
            return len(batch) < room and (longest <= padded or length == longest)

        batches: list[list[int]] = []
        for each in sorted(
            filter(lengths.__getitem__, range(len(lengths))), key=lambda i: -lengths[i]
        ):
            if not batches or not fits(lengths[each], batches[-1]):
                batches.append([])
            batches[-1].append(each)
        return batches

    def states(self, inputs: Sequence[list[int]]) -> list[torch.Tensor]:
        """Return [inputs, longest, width] for each representation, for one of `batches`."""
        return self.read(self.opened.batch(inputs))

    def read(self, batch: Batch) -> list[torch.Tensor]:
        checked = []
        found = self.opened.read(self.taps, batch)
        for wanted, width, states in zip(self._representations, self.widths, found, strict=True):
            if states is None or (states.shape[2] != width and wanted.pooling != ANSWER):
                raise InputError(
                    f"layer {wanted.layer} of {wanted.encoder} does not give one vector of width "
                    f"{width} for each piece. Choose another encoder.layer or encoder.name"
                )
            checked.append(states)
        return checked
