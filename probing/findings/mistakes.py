"""The test examples that a probe gets most wrong.

They hold the corpus's text, so they are kept apart from the results, and only on request.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from probing.core.examples import Floats, Ints
from probing.core.objectives import Objective, Predictions
from probing.grouping import group_by

log = logging.getLogger(__name__)

FOLDER = "mistakes"


@dataclass(frozen=True)
class Mistake:
    text: str
    label: str
    prediction: str
    loss: float  # nats


Mistakes = Mapping[str, Sequence[Mistake]]  # by the key of their fit
_FILE = TypeAdapter(list[Mistake], config=ConfigDict(ser_json_inf_nan="strings"))


def worst(
    objective: Objective, scored: Predictions, losses: Floats, classes: Sequence[str],
    texts: Iterable[str], most: int,
) -> list[Mistake]:  # fmt: skip
    """Return the wrong guesses with the highest losses. A right guess is never a mistake."""
    named, order = list(texts), np.argsort(-losses, kind="stable")
    if scored.items is not None:
        return _worst_pairs(scored, scored.items, losses, named)[:most]
    guesses = objective.guesses(scored.outputs)
    wrong = order[(guesses != scored.labels).reshape(len(order), -1).any(1)[order]][:most]
    sides = (
        map(_written, objective.named(each[wrong], classes)) for each in (scored.labels, guesses)
    )
    return [
        Mistake(named[at].encode(errors="replace").decode(), label, guess, float(losses[at]))
        for at, label, guess in zip(wrong, *sides, strict=True)
    ]


def _worst_pairs(
    scored: Predictions, items: Ints, losses: Floats, texts: Sequence[str]
) -> list[Mistake]:
    """Return the pairs in which a bad text scores higher. Each good one comes first in its pair."""
    odds, found = np.diff(scored.outputs)[:, 0], []
    for good, *others in group_by(range(len(items)), items.tolist().__getitem__).values():
        if odds[bad := max(others, key=odds.__getitem__)] > odds[good]:
            shown = " / ".join(dict.fromkeys([texts[good], texts[bad]])).encode(errors="replace")
            found.append(Mistake(shown.decode(), "the first", "the second", float(losses[good])))
    return sorted(found, key=lambda mistake: -mistake.loss)


def mistakes_files(found: Mistakes) -> dict[str, bytes]:
    """Return the files that `read_mistakes` reads, by their path from the root."""
    return {f"{FOLDER}/{k}.json": _FILE.dump_json(list(own), indent=1) for k, own in found.items()}


def read_mistakes(root: Path) -> Mistakes:
    found = {}
    for path in sorted((root / FOLDER).glob("*.json")):
        try:
            found[path.stem] = _FILE.validate_json(path.read_bytes())
        except (OSError, ValidationError):
            log.warning("Skipped the damaged file %s; mistakes=N in train.py writes it anew", path)
    return found


def _written(label: object) -> str:
    parts = label if isinstance(label, tuple) else np.ravel(np.asarray(label)).tolist()
    return ", ".join(f"{p:z.4g}" if isinstance(p, float) else p for p in parts) or "(none)"


def heaviest(tokens: Sequence[tuple[str, float]]) -> tuple[str, float]:
    """Return the token that has the most weight, without its leading space, and that weight."""
    token, weight = max(tokens, key=lambda pair: pair[1])
    return token.strip() or token, weight
