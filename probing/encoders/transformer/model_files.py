"""Finding a Hugging Face model's files, without loading any weights."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from probing.core.spec import digest
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.transformer import hub
from probing.encoders.transformer.configs import UPGRADE, Config, is_newer, read_config
from probing.encoders.transformer.loaded import LoadedModel
from probing.errors import InputError, is_out_of_memory
from probing.files import checksum, expand_home

# Notes, optimizer states and other frameworks' weights: large or changing, and never loaded.
_UNUSED_SUFFIXES = {".md", ".log", ".pt", ".pth", ".h5", ".msgpack", ".onnx", ".ot"}


@dataclass(frozen=True)
class ModelFiles:
    source: str  # a hub name or a full path
    name: str
    revision: str  # the hub's commit, or a digest of the folder's files
    folder: Path  # for a hub model, what the cache has of it so far
    local: bool
    trust_remote_code: bool
    base: "ModelFiles | None" = None  # if these files hold an adapter, the model under it

    @property
    def config(self) -> Any:
        return _config(self.base or self).config

    @property
    def config_was_translated(self) -> bool:
        return _config(self.base or self).translated

    def load(self, auto_class: Any, **options: object) -> Any:
        """Load from the folder if that holds enough, since loading by name always asks the hub."""
        if not self.local:
            with suppress(InputError):
                return replace(self, local=True).load(auto_class, **options)
            return self.download(auto_class, **options)
        with self.explained_errors():
            return auto_class.from_pretrained(
                self.folder, trust_remote_code=self.trust_remote_code, **options
            )

    def download(self, auto_class: Any, **options: object) -> Any:
        with self.explained_errors():
            return auto_class.from_pretrained(
                self.source,
                revision=self.revision,
                trust_remote_code=self.trust_remote_code,
                **options,
            )

    @contextmanager
    def explained_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # a bad model file can raise nearly any class
            if is_out_of_memory(error):
                raise
            raise InputError(f"encoder.name={self.source} {self._explain(error)}") from error

    def _explain(self, error: Exception) -> str:
        if "trust_remote_code" in str(error) and not self.trust_remote_code:
            return (
                "needs to run its own Python code. If you trust that code, set "
                "encoder.trust_remote_code=true"
            )
        if "does not recognize this architecture" in str(error):
            return f"has an architecture that this transformers does not know. Run: {UPGRADE}"
        way_out = "It must be a whole Hugging Face text model: config, tokenizer and weights"
        if isinstance(error, ImportError):
            way_out = "Install what it needs"
        elif not self.local and isinstance(error, OSError):
            way_out = f"The hub must be in reach until all its files are cached. {way_out}"
        elif newer := is_newer(self.folder / hub.CONFIG):
            way_out = f"{way_out}. It was saved by transformers {newer}, so try: {UPGRADE}"
        return f"cannot be loaded ({first_line(error)}). {way_out}"


Model = ModelFiles | LoadedModel


def locate(spec: EncoderSpec, commit: str | None = None, base_commit: str | None = None) -> Model:
    """Return the model as it is now or, if it is on the hub, as it was at `commit`."""
    if spec.loaded:
        return spec.loaded
    files = _find(spec.name, spec.revision, commit, spec.trust_remote_code)
    if not (files.folder / hub.ADAPTER_CONFIG).is_file():
        return files
    if find_spec("peft") is None:
        raise InputError(
            f"encoder.name={spec.name} holds an adapter, and applying it needs peft. "
            "Run: pip install 'probe-select[peft]'"
        )
    if (files.folder / hub.CONFIG).is_file() and _has_weights(files.folder):
        return replace(files, base=files)
    with files.explained_errors():
        adapter = json.loads((files.folder / hub.ADAPTER_CONFIG).read_bytes())
    try:
        name, revision = adapter.get("base_model_name_or_path"), adapter.get("revision")
        if not name:
            raise InputError("it names none")
        return replace(files, base=_find(name, revision, base_commit, spec.trust_remote_code))
    except InputError as error:
        raise InputError(
            f"encoder.name={spec.name} is an adapter, and its base model cannot be found. Correct "
            f"base_model_name_or_path in its {hub.ADAPTER_CONFIG}. The cause: {error}"
        ) from error


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _has_weights(folder: Path) -> bool:
    """Return whether an adapter's folder has a model's weights. Often it has only the config."""
    return any(folder.glob("model*.safetensors")) or any(folder.glob("pytorch_model*.bin"))


@cache
def _config(files: ModelFiles) -> Config:
    from transformers import AutoConfig

    config = files.load(AutoConfig)
    with files.explained_errors():
        return read_config(config, files.folder / hub.CONFIG, files.source)


def _find(name: str, revision: str | None, commit: str | None, trust: bool) -> ModelFiles:
    folder = expand_home(name)
    if folder.is_dir():
        if revision is not None:
            raise InputError(
                f"encoder.revision={revision} is for hub models, but {name} is a folder. "
                "Leave the revision out"
            )
        folder = folder.resolve()
        return ModelFiles(str(folder), folder.name, _digest(name, folder), folder, True, trust)
    if folder.exists() or name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise InputError(
            f"encoder.name={name} is not a folder. Give the folder that holds the model's "
            "config.json, or a hub name such as FacebookAI/xlm-roberta-base"
        )
    try:
        folder = hub.snapshot(name, commit or revision)
    except Exception as error:  # of requests or of httpx, by the hub's version
        at = f" at encoder.revision={revision}" if revision else ""
        raise InputError(
            f"encoder.name={name}{at} is neither a folder nor a model that could be fetched from "
            f"the Hugging Face hub ({first_line(error)}). Check the network and the spelling, "
            "which for most models is owner/name. Log in if the model is gated, or give a "
            "folder that holds the model"
        ) from error
    return ModelFiles(name, name, folder.name, folder, False, trust)


def _digest(name: str, folder: Path) -> str:
    if not any((folder / each).is_file() for each in (hub.CONFIG, hub.ADAPTER_CONFIG)):
        raise InputError(
            f"encoder.name={name} is a folder without a config.json. "
            "Save the model and its tokenizer there with save_pretrained"
        )
    files = (each for each in folder.iterdir() if each.is_file() and each.name[0] != ".")
    return digest(
        {each.name: checksum(each) for each in files if each.suffix not in _UNUSED_SUFFIXES}
    )
