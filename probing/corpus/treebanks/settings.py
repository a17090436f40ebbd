"""The schemas of the `lang`, `corpus` and `target` config groups."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    field_validator,
    model_validator,
)

from probing.corpus.treebanks.corpus import WORD
from probing.files import expand_home

PAPER_TREEBANKS = {"en": "UD_English-EWT", "fr": "UD_French-GSD", "es": "UD_Spanish-GSD"}
_TREEBANK = re.compile(r"UD_\w+-\w+")


def _as_path(value: object) -> object:
    if value is None or value == "":  # as from an empty UD_ROOT
        return None
    if type(value) is int:  # Hydra reads a folder named 2020 as a number
        value = str(value)
    if not isinstance(value, str | Path):
        raise ValueError("should be a path; put it in quotes")
    return expand_home(value)


OptionalPath = Annotated[Path | None, BeforeValidator(_as_path)]
Name = Annotated[str, Field(min_length=1)]


class _Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def _refuse_unused(self, group: str, kind: str, users: Mapping[str, Sequence[str]]) -> None:
        """Refuse an option that was changed although this `kind` would ignore it."""
        for name, kinds in users.items():
            field = type(self).model_fields[name]
            if kind not in kinds and getattr(self, name) != field.default:
                raise ValueError(
                    f"{group}.{field.alias or name} has no effect with {group}={kind}; "
                    f"remove it, or use {group}={kinds[0]}"
                )


class LangSpec(_Spec):
    code: str | None = None
    treebank: str | None = None
    path: OptionalPath = None

    @classmethod
    def named(cls, name: str) -> Self:
        """Return the spec for one of the paper's languages, a treebank's name, or else a path."""
        if name in PAPER_TREEBANKS:
            return cls(code=name, treebank=PAPER_TREEBANKS[name])
        return cls(treebank=name) if _TREEBANK.fullmatch(name) else cls(path=Path(name))

    @field_validator("code", mode="before")
    @classmethod
    def _check_code(cls, code: object) -> object:
        if code is False:
            raise ValueError("YAML reads a bare no as false; for Norwegian write 'no' in quotes")
        if code is not None and not re.fullmatch(r"[a-z]{2,3}([-_]\w+)?", str(code)):
            raise ValueError("should be a language code in lower case, such as te")
        return code

    @field_validator("treebank")
    @classmethod
    def _check_treebank(cls, name: str | None) -> str | None:
        if name is not None and not _TREEBANK.fullmatch(name):
            raise ValueError("should be a name such as UD_Telugu-MTG; for a folder, use lang.path")
        return name

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if self.path and self.treebank:
            raise ValueError(
                f"lang.path={self.path} and lang.treebank={self.treebank} both name the data; "
                "for your own folder use lang=custom lang.path=DIR, and lang.code for its language"
            )
        for code, treebank in PAPER_TREEBANKS.items():
            # Overriding one key of lang=en leaves the other English.
            same_language = (self.treebank or treebank).startswith(treebank.partition("-")[0])
            if (self.treebank == treebank and self.code not in (code, None)) or (
                self.code == code and not same_language
            ):
                raise ValueError(
                    f"lang.code={self.code} is not the language of {self.treebank}; for another "
                    "language use lang=custom lang.treebank=NAME lang.code=CODE"
                )
        return self


def _plain(value: object) -> object:
    """Return nested mappings and sequences as dicts and lists, with home folders expanded."""
    if isinstance(value, str) and value.startswith("~/"):
        return str(_as_path(value))
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return value


class CorpusSpec(_Spec):
    kind: Literal["ud", "sample", "columns", "flair"] = "ud"
    max_sentences: Annotated[int, Field(strict=True, gt=0)] | None = None  # of each split
    split: StrictBool = False
    split_seed: Annotated[int, Field(strict=True, ge=0)] = 0
    split_documents: StrictBool = False  # whether `split` may divide a document
    strip_prefix: StrictBool | Name | None = True  # True finds the prefix, if there is one

    root: OptionalPath = None
    url: str = "https://github.com/UniversalDependencies"

    columns: tuple[Name, ...] = (WORD, "label")
    delimiter: Literal["whitespace", "tab"] = "whitespace"
    comment: Name | None = None
    header: StrictBool = False

    factory: Name | None = Field(default=None, alias="_target_")
    arguments: dict[str, Any] = {}

    def __hash__(self) -> int:
        return hash(tuple(value for name, value in self if name != "arguments"))

    @model_validator(mode="before")
    @classmethod
    def _gather_arguments(cls, values: Any) -> Any:
        """Gather the keys beside `_target_` as its arguments, as Hydra does."""
        if not isinstance(values, Mapping) or values.get("kind") != "flair":
            return values
        ours = {
            "kind",
            "max_sentences",
            "split",
            "split_seed",
            "split_documents",
            "strip_prefix",
            "_target_",
            "arguments",
        }
        theirs = {key: value for key, value in values.items() if key not in ours}
        kept = {key: value for key, value in values.items() if key in ours}
        return kept | {"arguments": _plain({**values.get("arguments", {}), **theirs})}

    @field_validator("columns")
    @classmethod
    def _check_columns(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if WORD not in names or len(set(names)) < len(names):
            raise ValueError(f"should name each column once, one of them {WORD}: [{WORD},pos,ner]")
        if "head" in names:
            raise ValueError(
                "heads are read only from CoNLL-U files; give that column another name"
            )
        return names

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        self._refuse_unused(
            "corpus",
            self.kind,
            dict.fromkeys(("root", "url"), ("ud",))
            | dict.fromkeys(("columns", "delimiter", "comment", "header"), ("columns",))
            | dict.fromkeys(("factory", "arguments"), ("flair",)),
        )
        for name in ("split_seed", "split_documents"):
            if getattr(self, name) and not self.split:
                raise ValueError(f"corpus.{name} has no effect without corpus.split=true")
        if self.kind == "flair" and self.factory is None:
            raise ValueError("corpus=flair needs a class: corpus._target_=flair.datasets.WNUT_17")
        return self


class TargetSpec(_Spec):
    kind: Literal[
        "upos",
        "spacy_pos",
        "xpos",
        "deprel",
        "feature",
        "column",
        "depth",
        "entities",
        "tree_distance",
        "tree_depth",
    ] = "upos"
    feature: Name | None = None
    column: Name | tuple[Name, ...] | None = None
    objective: Name | None = None  # None lets a table's labels tell it
    model: Name | None = None  # spaCy's
    partial: StrictBool = False  # whether one split may be far less annotated than another

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        self._refuse_unused(
            "target",
            self.kind,
            {
                "feature": ["feature"],
                "column": ["column", "entities"],
                "objective": ["column"],
                "model": ["spacy_pos"],
                "partial": ["upos", "xpos", "deprel", "feature", "column", "depth"],
            },
        )
        if self.kind == "feature" and self.feature is None:
            raise ValueError("target=feature needs the feature's name, as in target.feature=Case")
        if self.kind == "column" and not self.column:
            raise ValueError("target=column needs the column's name, as in target.column=ner")
        if self.kind == "entities" and len(self.columns) != 1:
            raise ValueError("target=entities needs the one column of tags: target.column=ner")
        if len(self.columns) > 1 and self.objective == "classes":
            raise ValueError("several columns make a numeric target: add target.objective=numbers")
        return self

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if isinstance(self.column, str) else self.column or ()

    @property
    def labels_are(self) -> str:
        """Return the labels' objective. One column holds classes unless the user says otherwise."""
        if self.of_trees:
            return self.kind
        are_numbers = self.kind == "depth" or len(self.columns) > 1
        return self.objective or ("numbers" if are_numbers else "classes")

    @property
    def of_trees(self) -> bool:
        return self.kind in ("tree_distance", "tree_depth")

    @property
    def name(self) -> str:
        """Return what result rows call this target."""
        detail = self.feature or "+".join(self.columns)
        return f"{self.kind}:{detail}" if detail else self.kind
