"""The arrays that a set of fits is trained on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self, TypeVar

from probing.core.controls import Posterior
from probing.core.examples import Examples, Ints, Labels
from probing.core.records import Limit
from probing.core.spec import SPLITS, Representation
from probing.encoders.cache import Features
from probing.encoders.vectors import Held

Key = TypeVar("Key")


class OnDemand(Mapping[Key, Any]):
    """Values that are made from what is given when they are first read."""

    def __init__(self, given: Mapping[Key, Any], make: Callable[[Any], Any]) -> None:
        self._given, self._made = given, cache(lambda name: make(given[name]))

    def __getitem__(self, name: Key) -> Any:
        return self._made(name)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._given)

    def __len__(self) -> int:
        return len(self._given)


@dataclass(frozen=True, eq=False)
class Workload:
    examples: Examples
    vectors: Mapping[Representation, Held]  # [W, width] each in float32 or float16, or tokens
    unknown_words: Mapping[Representation, int] = field(default_factory=dict)
    posterior: Posterior | None = None
    # The controls' labels by unit and seed, kept because many stages may ask for the same.
    drawn: dict[tuple[str, int], Labels] = field(default_factory=dict)
    limits: dict[Representation, Limit] = field(default_factory=dict)  # kept for the same reason
    marked: Sequence[Sequence[bool]] | None = None  # by example, the tokens to train on, if not all

    @classmethod
    def of(cls, examples: Examples, features: Mapping[Representation, Features]) -> Self:
        vectors = {name: each.by_word for name, each in features.items()}
        return cls(examples, vectors, {name: each.unknown_words for name, each in features.items()})


@dataclass(frozen=True, eq=False)
class Stage:
    """The examples of one round of training. A split with no examples is not scored."""

    train: Ints
    dev: Ints
    test: Ints

    @classmethod
    def of(cls, examples: Examples) -> Self:
        return cls(*map(examples.numbers, SPLITS))
