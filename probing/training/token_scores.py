"""A probe's scores of whole texts and of each token, and whether the ones make the others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from probing.core.examples import Floats
from probing.core.solvers import is_stepped
from probing.core.spec import EVERY_TOKEN, REPLY_TOKENS, TOKENS, Representation
from probing.core.windows import WHOLE
from probing.encoders.texts import as_texts
from probing.encoders.vectors import Tokens
from probing.errors import InputError
from probing.training.probe_inputs import (
    Given,
    are_texts,
    as_rows,
    read_for,
    read_texts,
    reads_whole_texts,
    token_rows,
)
from probing.training.track_record import Scored
from probing.training.trained import TrainedProbe

NOT_FOR_TOKENS = (
    "This probe was not trained to score each token, so its token scores are only a rough guide, "
    'and raise no alarm. For alarms at tokens, scan with tokens="all" or tokens="reply"'
)
_TEXTS_AT_ONCE = 256  # whose tokens' vectors are held
# The reading that gives each token as a pooling saw it. Any other pooling saw them as TOKENS does.
_UNPOOLED = {"last": EVERY_TOKEN, "reply": REPLY_TOKENS}


def window_of(probe: TrainedProbe) -> int | None:
    """Return the window by which a probe's token scores make a text's score, if they do.

    A linear probe of the mean token gives the mean of its token scores.
    """
    fit = probe.recipe
    if fit.probe.windows:
        return fit.probe.windows[0]
    of_mean = reads_whole_texts(fit) and fit.representation.pooling in ("mean", "reply")
    return WHOLE if of_mean and not is_stepped(fit) else None


@torch.no_grad()
def log_odds(probe: TrainedProbe, vectors: Tensor) -> Tensor:
    """Return the score of each token, from its vector [tokens, features]."""
    logits: Tensor = probe(vectors.to(next(probe.parameters())))
    return logits[:, 1] - logits[:, 0]


def in_parts(inputs: Any) -> Iterator[Any]:
    """Yield texts some at a time, so that their vectors take little memory. Vectors stay whole."""
    if not are_texts(inputs):
        yield inputs
        return
    texts = as_texts("texts", as_rows(inputs))
    yield from (texts[at : at + _TEXTS_AT_ONCE] for at in range(0, len(texts), _TEXTS_AT_ONCE))


def scores_of_wholes(probes: Sequence[TrainedProbe], inputs: Any, given: Given) -> list[Scored]:
    """Return what each probe makes of whole texts, or of their vectors."""
    parts = []
    for some in in_parts(inputs):
        by_probe, shape = read_for(probes, some, given)
        if len(shape) > 1:
            raise InputError("this monitor needs one vector for each text, as [texts, width]")
        texts, pairs = some if are_texts(some) else None, zip(probes, by_probe, strict=True)
        parts.append([Scored.of(probe, layers, texts) for probe, layers in pairs])
    return [Scored(*np.concatenate(own, 1)) for own in zip(*parts, strict=True)]


def scores_by_token(
    probe: TrainedProbe, inputs: Any, given: Given
) -> list[tuple[Sequence[str], Floats]]:
    """Return the tokens of each text and their scores. States have numbers in place of tokens."""
    read = _unpooled(probe.recipe.representation)
    if are_texts(inputs):
        (layers,) = read_texts(probe, [read], inputs, given)
    elif getattr(inputs, "ndim", None) == 3:
        layers = [token_rows(read, inputs, given.mask)]
    else:
        raise InputError("token scores need texts, or a model's states [batch, tokens, width]")
    runs = [each for each in layers if isinstance(each, Tokens)]
    parts = [log_odds(probe, part).cpu() for part in probe.batches([run.vectors for run in runs])]
    scores, tokens = torch.cat(parts).double().numpy(), runs[0]
    places = map(slice, tokens.starts[:, 0], np.add(tokens.starts, tokens.counts)[:, 0])
    return [(tokens.pieces[own], scores[own]) for own in places]


def _unpooled(read: Representation) -> Representation:
    return replace(
        read,
        pooling=read.pooling if read.by_token else _UNPOOLED.get(read.pooling, TOKENS),
        position=None,
        mix=tuple(map(_unpooled, read.mix)),
        parts=tuple(replace(part, vectors=_unpooled(part.vectors)) for part in read.parts),
    )
