"""Which rows train, which choose and which score, so that no row does two of these for a score."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from probing.core.examples import Examples, Ints
from probing.core.objectives.limits import MAX_SCANNED, check_cells
from probing.corpus.folds import draw_folds
from probing.corpus.rows import Rows


class Trial(NamedTuple):
    """Train on some parts of the rows, and predict another."""

    train: frozenset[int]
    held_out: int


class Round(NamedTuple):
    """The `inner` trials choose a layer and a strength, and the `outer` one scores that choice."""

    outer: Trial
    inner: tuple[Trial, ...]


@dataclass(frozen=True, eq=False)
class Design:
    examples: Examples
    rounds: tuple[Round, ...]
    final: Round  # gives the probe that the user keeps; its `outer` says only what to train on
    description: str

    def rows(self, *parts: int) -> Ints:
        return np.flatnonzero(np.isin(self.examples.parts(), parts))

    @property
    def tested(self) -> Ints:
        return self.rows(*(each.outer.held_out for each in self.rounds))


def design(rows: Rows, split: Ints | None, folds: int, seed: int) -> Design:
    """`split` is 0, 1 or 2 for each row, or None to test every row by cross-validation."""
    check_cells(len(rows.kept), len(rows.classes), MAX_SCANNED)
    unit = "rows" if len(rows.group_names) == len(rows.kept) else "groups"
    every = frozenset(range(folds))

    def leaving_out_each(parts: frozenset[int]) -> tuple[Trial, ...]:
        return tuple(Trial(parts - {part}, part) for part in sorted(parts))

    if split is None:
        drawn = draw_folds(rows.labels, rows.group, folds, seed)
        outer = leaving_out_each(every)
        return Design(
            rows.examples(np.zeros_like(drawn), folds=drawn),
            tuple(Round(trial, leaving_out_each(trial.train)) for trial in outer),
            Round(Trial(every, folds), outer),
            f"from {folds}-fold cross-validation over {len(rows.group_names):,} {unit}; each "
            "fold's layer and strength were chosen on the other folds",
        )
    sizes = np.bincount(split, minlength=3)
    tested = f"from {sizes[2]:,} test rows; the layer and strength were chosen"
    if sizes[1]:
        only = Round(Trial(frozenset([0]), 2), (Trial(frozenset([0]), 1),))
        return Design(rows.examples(split), (only,), only, f"{tested} on {sizes[1]:,} dev rows")
    train, drawn = split == 0, np.full_like(split, folds)
    drawn[train] = draw_folds(rows.labels[train], rows.group[train], folds, seed)
    only = Round(Trial(every, folds), leaving_out_each(every))
    how = f"{tested} by {folds}-fold cross-validation within train"
    return Design(rows.examples(split, folds=drawn), (only,), only, how)
