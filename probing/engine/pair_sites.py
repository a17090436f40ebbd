"""The sites of pairs, which are read in several ways, and the site of a model's own answer."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from probing.core.spec import ANSWER, DIFFERENCE, Representation
from probing.encoders.description import describe
from probing.encoders.encoder_spec import RESIDUAL
from probing.encoders.transformer.configs import predicts_tokens
from probing.encoders.transformer.model_files import locate
from probing.engine.question import Site
from probing.engine.sources.texts import TextSource

READINGS = "last", "mean", DIFFERENCE


def in_each_reading(sites: Sequence[Site], readings: Sequence[str]) -> list[Site]:
    """Return these sites with each pooling in turn. They were described with mean pooling."""
    return [
        replace(site, representation=replace(site.representation, pooling=pooling))
        for pooling in readings
        for site in sites
    ]


def answer_site(
    name: str, source: TextSource, answers: Sequence[str] = (), prompt: Any = None
) -> Site | None:
    """Return the site of each answer's log probability or, with none, of each text's own.

    A model that predicts no tokens has none.
    """
    spec = source.encoder
    if spec.untrained or not predicts_tokens(locate(spec)):
        return None
    whole = {"site": RESIDUAL, "final_norm": True, "storage": "float32"}
    if not answers:  # a text's first token has a probability only after a start token
        whole |= {"pooling": "mean", "bos": None}
    (last,) = describe(spec.model_copy(update=whole), [-1])
    asking = json.dumps({"answers": [*answers], "prompt": prompt}) if answers else ""
    read: Representation = replace(last, pooling=ANSWER, answers=asking, width=len(answers) or 2)
    return Site(name, None, replace(read, encoder=name) if spec.loaded else read, source)
