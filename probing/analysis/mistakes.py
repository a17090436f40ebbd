"""The test examples that a probe gets most wrong.

They hold the corpus's text, so they are kept apart from the results, and only on request.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from probing.analysis.sheet import Sheet, Value
from probing.analysis.text import clipped
from probing.examples import Floats
from probing.files import publish
from probing.measures import LossUnit, per_nat
from probing.objectives import Objective, Predictions

log = logging.getLogger(__name__)

FOLDER = "mistakes"
LONGEST = 300  # characters of a text that are shown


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
    """The highest losses first. A right guess is no mistake, however unsure."""
    named, order = list(texts), np.argsort(-losses, kind="stable")
    guesses = objective.guesses(scored.outputs)
    wrong = order[(guesses != scored.labels).reshape(len(order), -1).any(1)[order]][:most]
    sides = (
        map(_written, objective.named(each[wrong], classes)) for each in (scored.labels, guesses)
    )
    return [
        Mistake(named[at], label, guess, float(losses[at]))
        for at, label, guess in zip(wrong, *sides, strict=True)
    ]


def mistakes_sheet(found: Sequence[Mistake], units: LossUnit, about: str, name: str) -> Sheet:
    rows = [
        (clipped(m.text, LONGEST), m.label, m.prediction, Value(m.loss * per_nat(units), digits=2))
        for m in found
    ]
    caption = f"{about}: the wrong answers with the highest loss. Look for wrong labels among them."
    return Sheet(["example", "label", "prediction", f"loss ({units})"], rows, 1, caption, name)


def save_mistakes(root: Path, key: str, found: Sequence[Mistake]) -> Path:
    with publish(path := root / FOLDER / f"{key}.json") as file:
        file.write(_FILE.dump_json(list(found), indent=1))
    return path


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
    """Of a row's tokens and their weights. The space that leads a token is dropped."""
    token, weight = max(tokens, key=lambda pair: pair[1])
    return token.strip() or token, weight
