"""What `locate` stores: the scores of every site in a table of vectors, and its choice among them.

A site is a head, a neuron, or the whole vector at one position or training step. A table holds the
vectors of one layer, and each of its sites is a run of `size` columns.
"""

from dataclasses import dataclass
from typing import Literal

By = Literal["head", "neuron", "position", "step"]
Place = tuple[int, int]  # the number of a map's table, and of a site in it
Numbers = tuple[float, ...]

ENOUGH = 0.9  # of the most that is explained, for some sites to suffice


@dataclass(frozen=True)
class Mapped:
    """A number for each site of one table. Scores are held out, and are of a ridge probe."""

    evidence: Numbers  # of the permutation test
    null: Numbers  # for each shuffle, the largest evidence of any of these sites
    explained: Numbers  # the share of the labels' variance
    accuracy: Numbers  # empty unless the labels are classes
    auroc: Numbers  # empty unless there are two classes
    # The best sites on each round's training rows, with their scores there. The final choice, which
    # is made on all rows outside a test split, comes last.
    leaders: tuple[tuple[tuple[int, float], ...], ...]
    content: str  # a digest of the vectors


@dataclass(frozen=True)
class Table:
    """Where one table of vectors lies in a map."""

    key: str  # of its result
    layer: int | str | None
    column: int | str | None = None  # its position or step, if it is one site


@dataclass(frozen=True)
class Curve:
    """The held-out squared loss of some sites together, by block, for each number of sites."""

    name: str
    sizes: tuple[int, ...]
    loss_sums: tuple[Numbers, ...]


@dataclass(frozen=True)
class Crossing:
    """How well a probe that is trained at one site (the row) ranks held-out labels at another."""

    varied: str  # "layer", "position" or "step"
    measure: str  # "auroc" or "correlation"
    places: tuple[Place, ...]
    scores: tuple[Numbers, ...]


@dataclass(frozen=True)
class Excited:
    """The examples in which one neuron is most active."""

    place: Place
    texts: tuple[str, ...]
    labels: tuple[str, ...]
    values: Numbers


@dataclass(frozen=True)
class Located:
    """The choice among all sites of a map. Its scores are those of the result that holds it."""

    by: By
    model: str
    beyond: tuple[str, ...]
    tables: tuple[Table, ...]
    chosen: tuple[Place, ...]  # by each round, and then finally
    ties: tuple[Place, ...]  # that cannot be told from that choice, of those that were `compared`
    compared: int
    prior_sums: Numbers  # the squared loss with no vectors, by block
    curves: tuple[Curve, ...]  # the best sites first
    suffice: int  # how many sites do; 0 if no number on the curve does
    kept: tuple[Place, ...]  # that the probe reads
    crossings: tuple[Crossing, ...]
    excited: tuple[Excited, ...]
