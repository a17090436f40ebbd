"""A hub model's folder in the hub's cache. A cached model needs no answer from the hub."""

import json
import logging
import re
from functools import cache
from pathlib import Path

_CONFIGS = CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
_MODEL_FILE = re.compile(r".*\.(json|safetensors|model|txt|jinja|py)|.*model.*\.bin")
_WEIGHTS = "model.safetensors", "pytorch_model.bin"
_PATIENCE = 3  # seconds, before a cached model is used without the hub's word

log = logging.getLogger(__name__)


@cache
def snapshot(name: str, revision: str | None) -> Path:
    """Return the commit's folder, with the model's configs and whatever else is cached."""
    import huggingface_hub as hub

    found = [hub.try_to_load_from_cache(name, each, revision=revision) for each in _CONFIGS]
    cached = next((Path(each).parent for each in found if isinstance(each, str)), None)
    if cached and re.fullmatch("[0-9a-f]{40}", revision or ""):
        return cached  # a commit never changes
    try:
        # One request, where a download would retry for minutes.
        about = hub.model_info(name, revision=revision, timeout=_PATIENCE if cached else None)
    except Exception as error:  # of requests or of httpx, by the hub's version
        if cached is None:
            raise
        log.info("Using the cached %s, as the hub did not answer (%s)", name, type(error).__name__)
        return cached
    names = [each.rfilename for each in about.siblings or [] if "/" not in each.rfilename]
    needed = [CONFIG]
    if ADAPTER_CONFIG in names:  # peft reads it from a folder. Its config marks that as whole
        needed = sorted(filter(_MODEL_FILE.fullmatch, names), key=_CONFIGS.__contains__)
    if cached and cached.name == about.sha and all((cached / each).exists() for each in needed):
        return cached
    fetched = [hub.hf_hub_download(name, each, revision=revision) for each in needed]
    return Path(fetched[-1]).parent


def will_download(name: str, commit: str, *, with_tokenizer: bool = True) -> bool:
    """Return whether loading this model fetches files. Only the cache is asked, not the hub."""
    import huggingface_hub as hub

    if hub.constants.HF_HUB_OFFLINE or Path(name).is_dir():
        return False

    def cached(file: str) -> Path | None:
        found = hub.try_to_load_from_cache(name, file, revision=commit)
        return Path(found) if isinstance(found, str) else None

    def has_weights(file: str) -> bool:
        if index := cached(f"{file}.index.json"):
            return all(map(cached, set(json.loads(index.read_bytes())["weight_map"].values())))
        return cached(file) is not None

    try:
        if cached(ADAPTER_CONFIG):  # `snapshot` fetches it after all the adapter's other files
            return False
    except hub.errors.HFValidationError:  # the path of a folder that is gone
        return False
    lacks_tokenizer = with_tokenizer and not was_sought(name, commit, "tokenizer_config.json")
    return lacks_tokenizer or not cached(CONFIG) or not any(map(has_weights, _WEIGHTS))


def was_sought(name: str, commit: str, file: str) -> bool:
    """Return whether the cache holds this file, or knows that the model has none."""
    from huggingface_hub import try_to_load_from_cache

    return try_to_load_from_cache(name, file, revision=commit) is not None
