"""The schema of the `encoder` config group."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

_TRANSFORMER_KEYS = (
    "name",
    "revision",
    "pooling",
    "untrained",
    "seed",
    "trust_remote_code",
    "bos",
    "truncate",
)


class EncoderSpec(BaseModel):
    """Which model gives the word vectors. Its layers are asked for separately."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    kind: Literal["transformer", "fasttext"] = "transformer"

    name: str = Field(default="google-bert/bert-base-multilingual-cased", min_length=1)
    revision: str | None = None
    pooling: Literal["mean", "first", "last", "max"] | None = None
    bos: bool = False
    truncate: bool = False
    untrained: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)  # of untrained weights
    trust_remote_code: bool = False

    path: Path | None = None
    code: str | None = None  # the language of the published file, used when there is no path
    url: str = "https://dl.fbaipublicfiles.com/fasttext/vectors-crawl"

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
            return self
        for key in _TRANSFORMER_KEYS:
            unset = EncoderSpec.model_fields[key].default
            if getattr(self, key) not in (unset, "mean" if key == "pooling" else unset):
                raise ValueError(
                    f"encoder.{key}={getattr(self, key)} has no meaning for FastText; "
                    "leave it out, and choose the vectors with encoder.path or encoder.code"
                )
        return self


class TextEncoderSpec(EncoderSpec):
    """The same model, giving one vector for each whole text."""
