"""The schema of the `encoder` config group."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, field_validator, model_validator

from probing.core.spec import TOKENS
from probing.devices import DeviceWord
from probing.encoders.transformer.loaded import LoadedModel
from probing.errors import InputError

RESIDUAL, SUBLAYERS = "residual", ("attention", "mlp")  # sites that are as wide as the model
HEADS, NEURONS = "heads", "neurons"  # sites inside those; any other is a module's name
SPANS, BY_SCRIPT = "spans", "by script"  # as a representation's `spacing`

Dtype = Literal["float32", "bfloat16", "float16", "auto"]
Pooled = Literal["mean", "first", "last", "max", "ends", "reply", "difference"]
Unpooled = Literal["tokens", "every token", "reply tokens"]
Storage = Literal["float32", "float16"]
# Whether a start token is put first. None gives a decoder one wherever its first position would
# otherwise be read. "pooled" puts one first, and pools it with a text's other tokens.
Bos = bool | Literal["pooled"] | None
TemplateOptions = Mapping[str, Any] | str | None  # a string is JSON
DeviceMap = str | dict[str, str | int]

_FASTTEXT_KEYS = {"kind", "path", "code", "url", "device"}
_TRUE_OF_FASTTEXT = {"pooling": "mean", "bos": False, "as_written": False}


class EncoderSpec(BaseModel):
    """Which model gives the word vectors. Its layers are asked for separately."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    kind: Literal["transformer", "fasttext"] = "transformer"

    name: str = Field(default="google-bert/bert-base-multilingual-cased", min_length=1)
    revision: str | None = None
    loaded: InstanceOf[LoadedModel] | None = None  # read in place of any files
    site: str = Field(default=RESIDUAL, min_length=1)
    final_norm: bool = True
    pooling: Literal[Pooled, Unpooled] | None = None
    bos: Bos = None
    truncate: bool = False
    # None leaves it to the words, and is settled by those who have them; see `spaced_for`.
    as_written: bool | Literal["by script"] | None = None
    template_options: str | None = None  # as JSON, to be hashable
    untrained: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)  # of untrained weights
    trust_remote_code: bool = False
    dtype: Dtype = "float32"
    storage: Storage = "float32"
    device_map: str | tuple[tuple[str, int | str], ...] | None = None  # pairs, to be hashable
    batch_size: Annotated[int, Field(strict=True, ge=1)] | None = None
    device: DeviceWord = "cpu"  # where a named module is tried out, before any text is read

    path: Path | None = None
    code: str | None = None  # the language of the published file, used when there is no path
    url: str = "https://dl.fbaipublicfiles.com/fasttext/vectors-crawl"

    @classmethod
    def of(cls, model: Any, tokenizer: Any = None, **options: Any) -> Self:
        """Make the spec of a caller's `model=`: a hub name, a folder, or a loaded model."""
        if isinstance(model, str | Path):
            if tokenizer is not None:
                raise InputError(f"tokenizer= is for a loaded model; {model} brings its own")
            return cls(name=str(model), **options)
        loaded = LoadedModel(model, tokenizer)
        if options.get("revision") is not None:
            raise InputError("revision= is for a hub name; a loaded model is read as it is")
        spec = cls(name=loaded.name, loaded=loaded, **options)
        if spec.dtype not in ("float32", "auto") or spec.device_map:
            raise InputError(
                "a loaded model runs in its own dtype and on its own devices. Leave out dtype= and "
                "device_map=, or give its name"
            )
        return spec

    def at_residual(self) -> Self:
        """Return this encoder at the residual stream, the only site that has the embeddings."""
        return self.model_copy(update={"site": RESIDUAL})

    def unpooled(self, which: str = TOKENS) -> Self:
        """Return this encoder with a vector for each token, for a probe that combines them."""
        if self.kind != "transformer" or self.pooling:
            probe = "the attention probe" if which == TOKENS else "a probe with tokens="
            raise InputError(f"{probe} pools a transformer's tokens: leave out pooling")
        return self.model_copy(update={"pooling": which})

    def check_pooled(self) -> None:
        if self.pooling in get_args(Unpooled):
            reader = 'probe="attention"' if self.pooling == TOKENS else "tokens="
            raise InputError(f'pooling="{self.pooling}" is what {reader} reads; choose another')

    @field_validator("device_map", mode="before")
    @classmethod
    def _as_pairs(cls, device_map: object) -> object:
        return tuple(device_map.items()) if isinstance(device_map, dict) else device_map

    @field_validator("template_options", mode="before")
    @classmethod
    def _as_json(cls, options: object) -> str | None:
        example = 'must be a mapping of JSON values, such as {"enable_thinking": false}'
        try:
            given = json.loads(options) if isinstance(options, str) else options
            if given is not None and not isinstance(given, Mapping):
                raise ValueError(example)
            # Only the names are sorted, since a template prints a tool's keys in their order.
            return json.dumps(dict(sorted(given.items()))) if given else None
        except (TypeError, json.JSONDecodeError, RecursionError):
            raise ValueError(example) from None

    @field_validator("name", mode="before")
    @classmethod
    def _folder_as_text(cls, name: object) -> object:
        return str(name) if isinstance(name, Path) else name

    @field_validator("code", mode="before")
    @classmethod
    def _norwegian(cls, code: object) -> object:
        return "no" if code is False else code  # YAML reads `no` as false

    @model_validator(mode="after")
    def _nothing_ignored(self) -> Self:
        if self.kind == "transformer":
            if self.path is not None:
                raise ValueError(
                    "encoder.path is for encoder=fasttext; give a model's folder as encoder.name"
                )
            if not self.final_norm and self.site != RESIDUAL:
                raise ValueError(f"final_norm is for the residual stream, not for site={self.site}")
            return self
        for key in (each for each in EncoderSpec.model_fields if each not in _FASTTEXT_KEYS):
            unset = EncoderSpec.model_fields[key].default
            if getattr(self, key) not in (unset, _TRUE_OF_FASTTEXT.get(key, unset)):
                raise ValueError(
                    f"encoder.{key}={getattr(self, key)} has no meaning for FastText; "
                    "leave it out, and choose the vectors with encoder.path or encoder.code"
                )
        return self


class TextEncoderSpec(EncoderSpec):
    """The same model, giving one vector for each whole text."""


class SpanEncoderSpec(EncoderSpec):
    """The same model, giving one vector for each span of a text as it is written."""
