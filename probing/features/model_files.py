"""Finding a Hugging Face model and its config, without loading any weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from probing.errors import InputError
from probing.features.checksum import checksum
from probing.features.encoder_spec import EncoderSpec
from probing.spec import digest

# Notes, optimizer states and other frameworks' weights: large or changing, and never loaded.
_UNUSED_SUFFIXES = {".md", ".log", ".pt", ".pth", ".h5", ".msgpack", ".onnx", ".ot"}


@dataclass(frozen=True)
class ModelFiles:
    source: str  # a hub name or a full path
    name: str
    revision: str  # the hub's commit, or a digest of the folder's files
    local: bool
    trust_remote_code: bool

    def load(self, auto_class: Any, **options: object) -> Any:
        with self.explained_errors():
            return auto_class.from_pretrained(
                self.source,
                revision=None if self.local else self.revision,
                trust_remote_code=self.trust_remote_code,
                **options,
            )

    @contextmanager
    def explained_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a bad model file can raise nearly any class
            if "trust_remote_code" in str(error) and not self.trust_remote_code:
                raise InputError(
                    f"encoder.name={self.source} needs to run its own Python code. "
                    "If you trust that code, set encoder.trust_remote_code=true"
                ) from error
            raise InputError(
                f"encoder.name={self.source} cannot be loaded ({_first_line(error)}). "
                "It must be a whole Hugging Face text model: config, tokenizer and weights"
            ) from error


def locate(spec: EncoderSpec, commit: str | None = None) -> ModelFiles:
    """The model as it is now or, if it is on the hub, as it was at `commit`."""
    folder = Path(spec.name).expanduser()
    if folder.is_dir():
        return _local(spec, folder.resolve())
    if folder.exists() or spec.name.startswith((".", "/", "~")) or spec.name.count("/") > 1:
        raise InputError(
            f"encoder.name={spec.name} is not a folder. Give the folder that holds the model's "
            "config.json, or a hub name such as FacebookAI/xlm-roberta-base"
        )
    commit = commit or _hub_commit(spec.name, spec.revision)
    return ModelFiles(spec.name, spec.name, commit, False, spec.trust_remote_code)


@cache
def depth_and_width(model_files: ModelFiles) -> tuple[int, int]:
    from transformers import AutoConfig

    config = model_files.load(AutoConfig)
    with model_files.explained_errors():
        text_config = config if config.is_encoder_decoder else config.get_text_config()
        return int(text_config.num_hidden_layers), int(text_config.hidden_size)


@cache
def is_decoder(model_files: ModelFiles) -> bool:
    """Whether each token sees only those before it. An encoder-decoder is read by its encoder."""
    from transformers import AutoConfig
    from transformers.models.auto import modeling_auto as kinds

    config = model_files.load(AutoConfig)
    if config.is_encoder_decoder or getattr(config, "use_bidirectional_attention", False):
        return False
    if config.model_type in kinds.MODEL_FOR_MASKED_LM_MAPPING_NAMES:  # BERT has a causal head too
        return bool(getattr(config, "is_decoder", False))
    causal = any(name.endswith("ForCausalLM") for name in config.architectures or [])
    return causal or config.model_type in kinds.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES


def _local(spec: EncoderSpec, folder: Path) -> ModelFiles:
    if not (folder / "config.json").is_file():
        raise InputError(
            f"encoder.name={spec.name} is a folder without a config.json. "
            "Save the model and its tokenizer there with save_pretrained"
        )
    if spec.revision is not None:
        raise InputError(
            f"encoder.revision={spec.revision} is for hub models, but {spec.name} is a folder. "
            "Leave the revision out"
        )
    files = {
        file.name: checksum(file)
        for file in folder.iterdir()
        if file.is_file() and not file.name.startswith(".") and file.suffix not in _UNUSED_SUFFIXES
    }
    return ModelFiles(str(folder), folder.name, digest(files), True, spec.trust_remote_code)


@cache
def _hub_commit(name: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download

    try:
        # The hub's cache keeps each file in a folder named after its commit, so this works offline.
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except (OSError, ValueError) as error:
        at = f" at encoder.revision={revision}" if revision else ""
        raise InputError(
            f"encoder.name={name}{at} is neither a folder nor a model that could be fetched from "
            f"the Hugging Face hub ({_first_line(error)}). Check the spelling and the network, "
            "log in if the model is gated, or give a folder that holds the model"
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
