"""The tasks: what each one reads, and which others it is compared with."""

from dataclasses import dataclass, replace
from typing import Literal

from probing.core.controls import CONTROLS
from probing.core.spec import MATCHED, Fit, Representation

TRIPLE = ("probing", "control_task", "control_function")
CONDITIONAL = ("baseline", "conditional")
ABLATION = ("ablation", "ablation_control")
LEAST_DRAWS = 3  # of the control erasures, for their spread to mean anything


@dataclass(frozen=True)
class Task:
    # `both` is the baseline layer joined to the probed one.
    vectors: Literal["layer", "random", "baseline", "both"] = "layer"
    random_labels: bool = False
    online: bool = False  # trained on growing parts of train, each scored on the next
    # A task that runs a changed model trains no probe. This names the field of its result.
    intervenes: Literal["ablated", "steered", "swapped", ""] = ""
    maps: bool = False  # it scores every head, neuron or position, or chooses among them
    monitors: bool = False  # it sets the threshold of a probe that is trained already
    partners: tuple[str, ...] = ()  # the tasks that its measures need, itself included

    @property
    def trains_probe(self) -> bool:
        return not (self.intervenes or self.maps or self.monitors)

    @property
    def ablates(self) -> bool:
        return self.intervenes == "ablated"

    @property
    def random_vectors(self) -> bool:
        return self.vectors == "random"

    @property
    def is_control(self) -> bool:
        return self.random_labels or self.random_vectors

    @property
    def needs_baseline(self) -> bool:
        return self.vectors in ("baseline", "both")

    @property
    def shared(self) -> bool:
        """Whether one fit serves many layers, and so does not say which was meant."""
        return self.vectors in ("random", "baseline")


TASKS = {
    "probing": Task(partners=TRIPLE),
    "control_task": Task(random_labels=True, partners=TRIPLE),
    "control_function": Task("random", partners=TRIPLE),
    "codelength": Task(online=True, partners=("codelength",)),
    "conditional": Task("both", partners=CONDITIONAL),
    "baseline": Task("baseline", partners=CONDITIONAL),
    "ablation": Task(intervenes="ablated"),
    "ablation_control": Task(intervenes="ablated"),
    "steering": Task(intervenes="steered"),
    "interchange": Task(intervenes="swapped"),
    "map": Task(maps=True),
    "locate": Task(maps=True),
    "monitor": Task(monitors=True),
}
# Those that a grid can list. The others need a trained probe, pairs of inputs, or a map's sites.
GRID_TASKS = tuple(n for n, task in TASKS.items() if task.ablates or task.trains_probe)
CONTROL_TASKS = tuple(name for name, task in TASKS.items() if task.is_control)


def counterpart(
    fit: Fit,
    name: str,
    *,
    unit: str | None = None,
    task_seed: int | None = None,
    baseline: Representation | None = None,
) -> Fit:
    """Return the fit of the task `name` that goes with a probing fit.

    Whatever the task ignores is left out, so that equal work has equal keys.
    """
    task, representation = TASKS[name], fit.representation
    if task.ablates:
        erasure = Fit(fit.data, representation.untouched(), seed=0, task=name)
        return (
            erasure if name == "ablation" else replace(erasure, unit=MATCHED, task_seed=task_seed)
        )
    baseline = baseline and replace(baseline, erased=representation.erased)
    if task.random_vectors:
        representation, unit = representation.randomised(), unit and CONTROLS[unit].function
    elif task.vectors == "baseline" and baseline is not None:
        representation = baseline
    return replace(
        fit,
        task=name,
        representation=representation,
        unit=unit if task.is_control else None,
        task_seed=task_seed if task.is_control or task.online else None,
        baseline=baseline if task.vectors == "both" else None,
    )


def reads(fit: Fit) -> list[Representation]:
    """Return the real vectors that a fit reads, in the order in which they are joined."""
    if TASKS[fit.task].random_vectors or TASKS[fit.task].intervenes or fit.among:
        return []
    if fit.representation.mix:
        return list(fit.representation.mix)
    return [each.untouched() for each in (fit.baseline, fit.representation) if each]
