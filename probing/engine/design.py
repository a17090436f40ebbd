"""Which rows train, which choose and which score, so that no row does two of these for a score."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from probing.core.examples import Examples, Ints
from probing.core.spec import Data


class Trial(NamedTuple):
    """Train on some parts of the rows, and predict another. A part is a fold or a split."""

    train: frozenset[int]
    held_out: int


class Round(NamedTuple):
    """The `inner` trials choose a site and a strength, and the `outer` one scores that choice."""

    outer: Trial
    inner: tuple[Trial, ...]


@dataclass(frozen=True, eq=False)
class Design:
    """The rounds of a validation. Train, dev and test are a design of one round."""

    examples: Examples
    rounds: tuple[Round, ...]
    final: Round  # gives the probe that the user keeps; its `outer` says only what to train on

    @classmethod
    def of(cls, data: Data, examples: Examples) -> Self:
        def leaving_out_each(parts: frozenset[int]) -> tuple[Trial, ...]:
            return tuple(Trial(parts - {part}, part) for part in sorted(parts))

        every, train = frozenset(range(data.folds)), frozenset([0])
        final = Round(Trial(every, data.folds), leaving_out_each(every))
        if not data.folds:
            final = Round(Trial(train, 2), (Trial(train, 1),))
        if not data.tests_folds:
            return cls(examples, (final,), final)
        return cls(examples, tuple(Round(t, leaving_out_each(t.train)) for t in final.inner), final)

    def choosing_only(self) -> Self:
        """Return the design that makes the final choice alone. Its one score is not to be used."""
        return replace(self, rounds=(Round(self.final.inner[0], self.final.inner),))

    def rows(self, *parts: int) -> Ints:
        wanted = np.zeros(max(self._parts.max(), *parts) + 1, bool)
        wanted[list(parts)] = True
        return np.flatnonzero(wanted[self._parts])

    @cached_property
    def _parts(self) -> Ints:
        return self.examples.parts()

    @cached_property
    def tested(self) -> Ints:
        return self.rows(*(each.outer.held_out for each in self.rounds))

    @cached_property
    def round_of(self) -> Ints:
        """The round in which each tested example is scored."""
        held_out = [each.outer.held_out for each in self.rounds]
        return np.searchsorted(held_out, self.examples.parts()[self.tested])

    @property
    def choosing(self) -> Ints:
        """The examples on which the final choice is made."""
        return self.rows(*(trial.held_out for trial in self.final.inner))

    @property
    def training(self) -> Ints:
        """The examples on which the final probe is trained."""
        return self.rows(*self.final.outer.train)
