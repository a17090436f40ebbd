"""Putting an untrained model on the devices where the trained one runs."""

from collections.abc import Mapping
from typing import Any

from probing.encoders.encoder_spec import DeviceMap
from probing.encoders.transformer.loaded import LoadedModel
from probing.encoders.transformer.model_files import Model
from probing.encoders.transformer.network import text_network

_STRATEGIES = ("auto", "balanced", "balanced_low_0", "sequential")  # other strings name a device


def place_untrained(twin: Any, source: Model, device: str, device_map: DeviceMap | None) -> None:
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
