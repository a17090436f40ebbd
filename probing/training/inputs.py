"""What a trained probe is given, as the tensors that it was trained on."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from probing.encoders.tokens import Held, Tokens
from probing.encoders.vectors import as_table, widened
from probing.errors import InputError
from probing.training.tables import Padded, rows_at_once, shared


def own_vectors(inputs: Any, *, by_token: bool) -> Held:
    """Return a user's input as a table, or with `by_token` as a table of tokens for each row."""
    if isinstance(inputs, Tokens):
        return inputs
    if not by_token:
        return as_table("the input", inputs)
    rows = [as_table(f"row {at}, a table of tokens,", each) for at, each in enumerate(inputs)]
    if len({row.shape[1] for row in rows}) != 1:
        raise InputError("this probe needs a table of tokens for each row, all of one width")
    return Tokens.of(np.concatenate(rows), [[*map(str, range(len(row)))] for row in rows])


def tensors(layers: Sequence[Held], width: int) -> Iterator[Tensor]:
    """Yield the joined `layers` in batches. `width` is that of one word or span in one layer."""
    first = layers[0]
    if isinstance(first, Tokens):
        arrays = [shared(each.vectors) for each in layers if isinstance(each, Tokens)]
        table = Padded(arrays, shared(first.starts), shared(first.counts))
        return (table[some] for some in torch.arange(len(first)).split(rows_at_once(table)))
    if layers[1:]:
        by_span = [np.reshape(np.asarray(each), (len(first), -1, width)) for each in layers]
        first = np.stack(by_span, 2).reshape(len(first), -1)
    return map(torch.tensor, widened(first))
