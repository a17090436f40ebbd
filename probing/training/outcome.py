"""What a solver is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from probing.core.records import Scores, Stop
from probing.core.spec import Fit
from probing.training.options import TrainerOptions

# Told the step, and the dev scores there by one fit of each trajectory that was measured.
DevWatcher = Callable[[int, dict[Fit, Scores]], None]


@dataclass(frozen=True)
class Session:
    """The settings of a training call that change no result."""

    options: TrainerOptions
    checkpoints: Path | None = None  # a folder of this bank's own
    keep_weights: bool = False
    watcher: DevWatcher | None = None


@dataclass(frozen=True)
class Outcome:
    """The result of one fit on one stage. A fit that diverged has neither weights nor scores."""

    stop: Stop
    weights: dict[str, Tensor] = field(default_factory=dict)  # empty unless asked for
    dev: Scores | None = None
    test: Scores | None = None
    steps: int = 0
    best_step: int = 0
    curve: tuple[tuple[int, float], ...] = ()
    layer_weights: tuple[float, ...] = ()
