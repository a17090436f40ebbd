"""Where a scan's vectors come from: the caller's arrays, or models that read texts."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from probing.core.examples import Ints
from probing.corpus.repeats import identities, vector_identities
from probing.corpus.rows import Rows
from probing.devices import Device, resolve_device
from probing.encoders import describe
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.reading import Vectors
from probing.encoders.texts import as_texts, spec_kind, text_features
from probing.encoders.transformer.loaded import LoadedModel
from probing.encoders.transformer.model_files import locate
from probing.errors import InputError
from probing.files import expand_home
from probing.findings.models import natural
from probing.findings.names import at_revision
from probing.scanning.layers import Layer, Wanted, chosen_keys, model_keys, own_layers
from probing.scanning.transfer import TransferSet

_SAME_SPANS = (
    "needs as many spans a row as inputs has. Its texts take marks, or it is (texts, labels, "
    "groups, spans)"
)


class Arrays:
    """Everything is checked here, before any work."""

    texts = None

    def __init__(
        self, inputs: Any, wanted: Wanted, rows: Rows, transfer: Mapping[str, TransferSet]
    ) -> None:
        self._all = own_layers("inputs", inputs, rows.total)
        self._keys = chosen_keys(wanted, list(self._all), "inputs")
        self._others: dict[str, dict[Hashable, Layer]] = {}
        for name, each in transfer.items():
            subject = f"also_test[{name!r}]"
            given = own_layers(subject, each.inputs, each.rows.total)
            if list(given) == [None] and len(self._keys) == 1:
                given = {self._keys[0]: given[None]}
            for key in self._keys:
                width = self._all[key].representation.width
                if key not in given or given[key].representation.width != width:
                    at = "" if key is None else f" for the layer {key!r}"
                    raise InputError(f"{subject} needs vectors of width {width}{at}, as inputs has")
            self._others[name] = {
                key: replace(given[key], chosen=each.rows.kept) for key in self._keys
            }

    def layers(self) -> tuple[list[Layer], list[Layer]]:
        """Those to scan, and each model's layer 0."""
        zeros = [self._all[key] for key in (0, "0") if key in self._all and len(self._all) > 1]
        return [self._all[key] for key in self._keys], zeros

    def untrained(self) -> list[Layer]:
        raise InputError("untrained=True needs texts and a model")

    def identities(self) -> Any:
        return (vector_identities(self._all[key].vectors) for key in reversed(self._keys))

    def elsewhere(self, name: str, layer: Layer, trained_on: Ints) -> tuple[Vectors, float]:
        """A transfer set's vectors, and the share of them that are among the rows `trained_on`."""
        vectors = self._others[name][layer.key].vectors
        same = vector_identities(np.concatenate([vectors, layer.vectors[trained_on]]))
        return vectors, float(np.isin(same[: len(vectors)], same[len(vectors) :]).mean())


@dataclass(frozen=True)
class Reader:
    """How models read texts."""

    options: Mapping[str, Any]  # of `EncoderSpec.of`, where they are not its defaults
    cache: Path | None
    device: str
    unpooled: bool = False  # for a probe that pools

    @classmethod
    def of(cls, cache: str | Path | None, device: Device, **options: Any) -> Self:
        unset = {key: field.default for key, field in EncoderSpec.model_fields.items()}
        given = {key: value for key, value in options.items() if value != unset.get(key)}
        return cls(given, None if cache is None else expand_home(cache), resolve_device(device))

    def specs(self, models: Sequence[Any], texts: Sequence[str]) -> list[EncoderSpec]:
        """`tokenizer` is that of all the loaded ones, or a list with one for each model."""
        models, revisions = self._with_revisions(models)
        given = self.options.get("tokenizer")
        if not isinstance(given, list | tuple):
            named = [isinstance(each, str | Path) for each in models]
            given = [None if is_named and not all(named) else given for is_named in named]
        if len(given) != len(models):
            raise InputError(f"there are {len(given)} tokenizers for {len(models)} models")
        options = (
            {**self.options, "tokenizer": tokenizer, "revision": revision, "device": self.device}
            for tokenizer, revision in zip(given, revisions, strict=True)
        )
        specs = [spec_kind(texts).of(m, **each) for m, each in zip(models, options, strict=True)]
        for spec in specs:
            spec.check_pooled()
        return [spec.unpooled() if self.unpooled else spec for spec in specs]

    def _with_revisions(self, models: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        """Pair each model with its revision. One model is repeated for several, in their order."""
        given = self.options.get("revision")
        if not isinstance(given, list | tuple):
            return models, [given] * len(models)
        if len(models) == 1 and given:
            return [models[0]] * len(given), sorted(given, key=lambda each: natural(str(each)))
        if len(given) != len(models):
            raise InputError(f"there are {len(given)} revisions for {len(models)} models")
        return models, given

    def read(
        self, name: str, spec: EncoderSpec, keys: Sequence[int], texts: Sequence[str],
        *, with_embeddings: bool = False,
    ) -> dict[Hashable, Layer]:  # fmt: skip
        """From one pass. The embeddings go under the key 0, whatever the site."""
        described = dict(zip(keys, describe(spec, keys), strict=True))
        if with_embeddings:
            described = {0: describe(spec.at_residual(), [0])[0]} | described
        features = text_features(spec, [*described.values()], texts, self.cache, self.device)
        return {
            key: Layer(name, key, representation, found, spec)
            for (key, representation), found in zip(described.items(), features, strict=True)
        }


class Texts:
    """As `Arrays`. Rows without a label are never given to a model."""

    def __init__(
        self, inputs: Any, models: Sequence[Any], wanted: Wanted, rows: Rows,
        transfer: Mapping[str, TransferSet], reader: Reader,
    ) -> None:  # fmt: skip
        self.texts = as_texts("inputs", inputs, rows.total, rows.kept)
        self._kept, self._reader = rows.kept, reader
        if len(_span_counts(_take(self.texts, rows.kept))) > 1:
            raise InputError(f"also_train {_SAME_SPANS}")
        self._others = {
            name: _take(
                as_texts(f"also_test[{name!r}]", t.inputs, t.rows.total, t.rows.kept), t.rows.kept
            )
            for name, t in transfer.items()
        }
        for name, texts in self._others.items():
            if _span_counts(texts) != _span_counts(_take(self.texts, rows.kept)):
                raise InputError(f"also_test[{name!r}] {_SAME_SPANS}")
        specs = list(dict.fromkeys(reader.specs(models, self.texts)))
        if not specs:
            raise InputError("model names no model")
        full = [at_revision(spec.name, spec.revision) for spec in specs]
        short = [at_revision(s.name.rstrip("/").rsplit("/", 1)[-1], s.revision) for s in specs]
        names = short if len(set(short)) == len(short) else full
        if len(set(names)) < len(names):  # loaded models of one name
            names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
        self._models = {
            n: (spec, model_keys(spec, wanted)) for n, spec in zip(names, specs, strict=True)
        }

    def layers(self) -> tuple[list[Layer], list[Layer]]:
        layers, zeros = [], []
        for name, (spec, keys) in self._models.items():
            found = self._read(name, spec, keys, with_embeddings=True)
            layers += [found[key] for key in keys]
            zeros.append(found[0])
        return layers, zeros

    def untrained(self) -> list[Layer]:
        return [
            layer
            for name, (spec, keys) in self._models.items()
            for layer in self._read(
                name, spec.model_copy(update={"untrained": True}), keys
            ).values()
        ]

    def identities(self) -> Any:
        return [identities(self.texts)]

    def elsewhere(self, name: str, layer: Layer, trained_on: Ints) -> tuple[Vectors, float]:
        assert layer.spec and layer.representation.layer is not None
        texts, known = self._others[name], set(_take(self.texts, trained_on))
        (found,) = self._reader.read("", layer.spec, [layer.representation.layer], texts).values()
        return found.vectors, sum(text in known for text in texts) / len(texts)

    def _read(
        self, name: str, spec: EncoderSpec, keys: Sequence[int], **options: bool
    ) -> dict[Hashable, Layer]:
        found = self._reader.read(name, spec, keys, _take(self.texts, self._kept), **options)
        if len(self._kept) == len(self.texts):
            return found
        # Examples address vectors by the caller's row numbers.
        nearest = self._kept.searchsorted(np.arange(len(self.texts))).clip(max=len(self._kept) - 1)
        return {key: replace(each, chosen=nearest) for key, each in found.items()}


def source_of(layer: Layer) -> str | LoadedModel | None:
    """How a probe finds its model again: by its hub name or full path, unless it was loaded."""
    if layer.spec is None:
        return None
    wanted = layer.representation
    model = locate(layer.spec, wanted.revision, wanted.base_revision or None)
    return model if isinstance(model, LoadedModel) else model.source


def _take(texts: Sequence[str], rows: Ints) -> list[str]:
    return [texts[row] for row in rows]


def _span_counts(texts: Sequence[str]) -> set[int]:
    return {len(getattr(text, "spans", ())) for text in texts}
