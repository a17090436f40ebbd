"""The pooling that a sentence-transformers model declares in the files beside its weights."""

import json
import logging
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from probing.encoders.transformer.model_files import Model, ModelFiles, first_line
from probing.errors import InputError
from probing.files import expand_home

_POOLING_OF_MODE = {"cls": "first", "mean": "mean", "max": "max", "lasttoken": "last"}
# Older releases of sentence-transformers write one flag for each mode.
_MODE_OF_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_HUB_TIMEOUT = 3  # seconds

log = logging.getLogger(__name__)


def declared_pooling(model: Model) -> str | None:
    """Return our name for the model's own pooling of texts, or None if it declares none."""
    try:
        modes = _declared_modes(model)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"the sentence-transformers pooling of {model.name} cannot be read "
            f"({first_line(error)}). Check its modules.json, or set pooling"
        ) from error
    if not modes:
        return declared_pooling(model.base) if model.base else None
    if len(modes) > 1 or modes[0] not in _POOLING_OF_MODE:
        raise InputError(
            f"{model.name} declares the pooling {' and '.join(modes)}, which probe-select does "
            "not have. Set pooling to mean, max, first or last"
        )
    log.info("%s declares %s pooling, so its texts are pooled that way", model.name, modes[0])
    return _POOLING_OF_MODE[modes[0]]


def _declared_modes(model: Model) -> list[str]:
    listing = _file_of(model, "modules.json")
    modules = json.loads(listing.read_bytes()) if listing else []
    folders = [each["path"] for each in modules if each["type"].endswith(".Pooling")]
    if not folders:
        return []
    name = str(PurePosixPath(folders[0], "config.json"))
    if (file := _file_of(model, name)) is None:
        raise FileNotFoundError(f"{name} is missing")
    config: dict[str, Any] = json.loads(file.read_bytes())
    flagged = [mode for flag, mode in _MODE_OF_FLAG.items() if config.get(flag)]
    modes = config.get("pooling_mode") or flagged or "mean"
    return [modes] if isinstance(modes, str) else [str(mode) for mode in modes]


def _file_of(model: Model, name: str) -> Path | None:
    """Find one of the model's files. A loaded model's config tells where it was loaded from."""
    if isinstance(model, ModelFiles):
        source, commit = model.source, None if model.local else model.revision
    else:
        source, commit = str(model.config.name_or_path), getattr(model.config, "_commit_hash", None)
    if not source:
        return None
    if commit and not expand_home(source).is_dir():
        return _hub_file(source, commit, name)
    file = expand_home(source) / name
    return file if file.is_file() else None


@cache
def _hub_file(repository: str, commit: str, name: str) -> Path | None:
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(repository, name, revision=commit)
    if cached is not None:  # a path, or a mark that the hub has no such file
        return Path(cached) if isinstance(cached, str) else None
    try:
        # One request, where a download would retry for minutes. A cached model needs no hub.
        about = hub.model_info(repository, revision=commit, timeout=_HUB_TIMEOUT)
    except Exception as error:  # of requests or of httpx, by the hub's version
        log.info("The hub did not say if %s has %s (%s)", repository, name, type(error).__name__)
        return None
    if name not in (each.rfilename for each in about.siblings or []):
        return None
    return Path(hub.hf_hub_download(repository, name, revision=commit))
