"""Which representations are layers of one model."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from probing.core.spec import Data, Representation
from probing.grouping import group_by

UNNAMED = "features"  # what `evaluate` calls an array that has no name
# Such as 3, layer_3, h.10 or bert/L3; not gpt2 or pythia-70m.
_LAYER_KEY = re.compile(
    r"(?:(?:(?P<model>.*?)[\W_]+)?(?:layers?|blocks?|hidden(?:_states?)?|[lh])[\W_]*)?"
    r"(?P<layer>\d{1,4})\]?",
    re.IGNORECASE,
)


class Place(NamedTuple):
    model: Representation  # all that its layers share
    layer: int | None


@cache
def place(data: Data, vectors: Representation) -> Place:
    """Return the model and layer of some vectors. A caller's arrays may name these by keys."""
    if data.corpus == "arrays" and (key := _LAYER_KEY.fullmatch(vectors.encoder)):
        model = Representation(key["model"] or UNNAMED, revision="", width=0, erased=vectors.erased)
        return Place(model, int(key["layer"]))
    # The digest of a corpus's spacing would make one model as many as there are corpora.
    model = replace(vectors.without_layer(), spacing=vectors.spacing and "as written")
    return Place(model, vectors.layer)


def models_of(read: Iterable[tuple[Data, Representation]]) -> dict[Representation, Representation]:
    """Map representations to their models, such that no model has one layer twice."""
    places = {pair: place(*pair) for pair in read}
    namesakes = group_by(places, lambda pair: (pair[0], places[pair]))
    twice = {at.model for (_, at), own in namesakes.items() if len(own) > 1}
    return {
        vectors: replace(vectors, layer=None) if at.model in twice else at.model
        for (_, vectors), at in places.items()
    }


@cache
def natural(name: str) -> tuple[str | int, ...]:
    """Return a sorting key that puts "layer 10" after "layer 9"."""
    parts = re.split(r"(\d{1,18})", name)
    return tuple(int(part) if at % 2 else part for at, part in enumerate(parts))
