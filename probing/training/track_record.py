"""What a scan's probe keeps of its scan, so that a monitor can be made of it later.

A threshold belongs to one probe's scale, and under cross-validation the kept probe has seen every
row. So each fold's probe is kept too, with its scores on the rows that it did not see.
"""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from probing.core.examples import Floats, Ints
from probing.core.spec import Fit, plain
from probing.core.windows import WHOLE, combined
from probing.encoders.vectors import PART_VALUES, Held, Tokens
from probing.training.probe_file import RecordHeader

if TYPE_CHECKING:
    from probing.training.trained import TrainedProbe

RECORD = "record/"  # starts the names of its tensors in a probe's file


class Scored(NamedTuple):
    """What a probe of two classes makes of some inputs."""

    scores: Floats  # the log odds of the second class
    lengths: Floats  # in tokens if the probe reads those, or else in characters; 0 for vectors
    # The root mean square of each input after standardising, which is about 1 in training.
    distances: Floats

    @classmethod
    def of(cls, probe: "TrainedProbe", layers: Sequence[Held], texts: Sequence[str] | None) -> Self:
        """Score the vectors that were read for a probe, of these texts if there are any."""
        tokens = layers[0]
        if not (probe.recipe.probe.windows and isinstance(tokens, Tokens)):
            return cls.of_batches(probe, probe.batches(layers), texts)
        # Token by token, which is many times as fast as padding every text to the longest.
        places, counts = tokens.places(), tokens.counts[:, 0]
        parts = np.array_split(places, 1 + len(places) * probe.features // PART_VALUES)
        each = cls.of_batches(
            probe, (b for p in parts for b in probe.batches([tokens.vectors[p]])), None
        )
        scores = combined(each.scores, counts, probe.recipe.probe.windows[0])
        return cls(
            scores, counts.astype(float), np.sqrt(combined(each.distances**2, counts, WHOLE))
        )

    @classmethod
    @torch.no_grad()
    def of_batches(
        cls, probe: "TrainedProbe", batches: Iterable[Tensor], texts: Sequence[str] | None
    ) -> Self:
        found = []
        for batch in batches:
            batch = batch.to(next(probe.parameters()))
            tokens = batch.reshape(len(batch), -1, batch.shape[-1])
            if probe.input_mean is not None and probe.input_factor is not None:
                tokens = (tokens - probe.input_mean) * probe.input_factor
            counts = (~tokens[..., 0].isnan()).sum(1) * (batch.ndim > 2)
            distances = tokens.square().mean(2).nanmean(1).sqrt()
            found.append(torch.stack([probe(batch).diff()[:, 0], counts, distances]).cpu())
        scores, lengths, distances = torch.cat(found, 1).double().numpy()
        if texts and not lengths.any():
            lengths = np.array([*map(len, texts)], float)
        return cls(scores, lengths, distances)

    def of_rows(self, rows: Any) -> "Scored":
        return Scored(*(column[rows] for column in self))


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A probe's scores on rows that neither trained nor chose it."""

    probe: "TrainedProbe | None"  # None for the kept probe itself, on a test split
    scored: Scored
    labels: Ints
    groups: Ints
    parts: Ints  # each row's data set, if several were joined


@dataclass(frozen=True, eq=False)
class TrackRecord:
    rounds: Sequence[HeldOut]
    parts: tuple[str, ...]  # the names of the data sets, if several were joined
    seen: Ints  # the `fingerprints` of the inputs that trained or chose the probe

    @property
    def header(self) -> dict[str, Any]:
        probes = (each.probe for each in self.rounds)
        rounds = [None if own is None else [plain(own.recipe), own.features] for own in probes]
        return {"rounds": rounds, "parts": self.parts}

    @property
    def tensors(self) -> dict[str, Tensor]:
        found = {f"{RECORD}seen": torch.from_numpy(self.seen)}
        for at, each in enumerate(self.rounds):
            own = {} if each.probe is None else each.probe.saved_tensors()
            found |= {f"{RECORD}{at}/probe/{name}": tensor for name, tensor in own.items()}
            found[f"{RECORD}{at}/scored"] = torch.from_numpy(np.stack(each.scored)).float()
            rows = np.stack([each.labels, each.groups, each.parts])
            found[f"{RECORD}{at}/rows"] = torch.from_numpy(rows).int()
        return found

    @classmethod
    def opened(
        cls, header: RecordHeader, tensors: Mapping[str, Tensor],
        probe_of: Callable[[Fit, int, dict[str, Tensor]], "TrainedProbe"],
    ) -> Self:  # fmt: skip
        """Return the record whose `header` and `tensors` these are."""
        rounds = []
        for at, recipe in enumerate(header.rounds):
            prefix = f"{RECORD}{at}/probe/"
            own = {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}
            scored = Scored(*tensors[f"{RECORD}{at}/scored"].double().numpy())
            rows = tensors[f"{RECORD}{at}/rows"].long().numpy()
            rounds.append(HeldOut(probe_of(*recipe, own) if recipe else None, scored, *rows))
        return cls(rounds, header.parts, tensors[f"{RECORD}seen"].numpy())


def fingerprints(inputs: Sequence[str] | Iterable[Tensor]) -> Ints:
    """Return 32 bits for each text, or for each row of these batches. Equal inputs share them."""
    found: list[int] = []
    for each in inputs:
        if isinstance(each, str):
            found.append(zlib.crc32(" ".join(each.split()).encode(errors="replace")))
        else:
            found += (zlib.crc32(row[~np.isnan(row)]) for row in each.float().cpu().numpy())
    return np.array(found, np.int64)
