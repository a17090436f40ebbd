"""Short names that still tell apart everything in one analysis."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from probing.analysis.settings import Draw, Setting
from probing.grouping import group_by
from probing.solvers import SOLVERS, is_stepped
from probing.spec import ADAM, MLP, Data, Fit, Optimizer, Probe, Representation, Result

Thing = TypeVar("Thing", Data, Representation)


class Names:
    def __init__(self, results: Sequence[Result]) -> None:
        self.summaries = {result.fit.data: result.summary for result in results}
        self.data = _distinct(
            self.summaries,
            lambda data: f"{data.lang} {data.target} ({data.corpus})",
            lambda data: f"{self.summaries[data].train.sentences:,} training sentences",
            lambda data: data.labeller and f"labels by {data.labeller}",
            lambda data: "" if data.split_seed is None else f"split seed {data.split_seed}",
            lambda data: f"as {data.objective}",
            lambda data: f"digest {data.digest[:8]}",
            lambda data: data.digest,
        )
        vectors = {result.fit.representation for result in results}
        vectors |= {result.fit.baseline for result in results if result.fit.baseline}
        self.representation = _distinct(
            vectors,
            _representation,
            lambda vectors: vectors.encoder,
            lambda vectors: vectors.pooling and f"{vectors.pooling} pooling",
            lambda vectors: "after a start token" * vectors.bos,
            lambda vectors: "truncated" * vectors.truncate,
            lambda vectors: f"width {vectors.width}",
            lambda vectors: f"revision {vectors.revision[:8]}",
            lambda vectors: vectors.revision,
        )
        controls = {result.fit.task_seed for result in results} - {None}
        self._several_draws = len(controls) > 1

    def draw(self, draw: Draw) -> str:
        """The controls' unit, and their seeds where there is more than one."""
        seeds = f"seed{'s' * (len(draw.seeds) > 1)} {', '.join(map(str, draw.seeds))}"
        return (draw.unit or "no") + (f" ({seeds})" if self._several_draws and draw.seeds else "")

    def controls(self, draw: Draw) -> str:
        return f"{self.draw(draw)} controls"

    def source(self, setting: Setting) -> str:
        """The data and the representation."""
        fit = setting.fit
        return f"{self.data[fit.data]}, {self.representation[fit.representation]}"

    def group(self, setting: Setting) -> str:
        return f"{self.source(setting)}, {self.controls(setting.draw)}"


def shape_name(probe: Probe) -> str:
    if not SOLVERS[probe.solver].stepped:
        return probe.solver
    size = f"{probe.layers}x{probe.width}"
    if probe.target == MLP:
        return (size if probe.layers else "linear") + _custom(probe, MLP)
    return (size * bool(probe.layers or probe.width) + _custom(probe, MLP)).strip()


def budget_name(max_steps: int | None) -> str:
    return "unlimited steps" if max_steps is None else f"{max_steps:,} steps"


def recipe_name(fit: Fit) -> str:
    """The probe and its training; whatever is unusual is spelt out."""
    if not is_stepped(fit):
        probe = fit.probe
        strength = (
            f", {SOLVERS[probe.solver].strength} {probe.strength:.6g}" if probe.strength else ""
        )
        return shape_name(probe) + strength + ", not standardised" * (not fit.standardize)
    return ", ".join([shape_name(fit.probe), f"lr {fit.optimizer.lr:.12g}", *regime(fit)])


def regime(fit: Fit, *, decay: bool = True, budget: bool = True) -> list[str]:
    parts = [
        f"decay {fit.optimizer.weight_decay:.12g}" if decay and fit.optimizer.weight_decay else "",
        budget_name(fit.max_steps) if budget else "",
        f"patience {fit.patience}" if fit.patience != Fit.patience else "",
        f"batch {fit.batch_size}" if fit.batch_size != Fit.batch_size else "",
        "standardised" * fit.standardize,
        _custom(fit.optimizer, ADAM).strip(),
    ]
    return [part for part in parts if part]


def _custom(part: Probe | Optimizer, usual: str) -> str:
    details = [
        part.target if part.target != usual else "",
        part.options if part.options != "{}" else "",
        part.source and f"code {part.source[:8]}",
    ]
    return "".join(f" {detail}" for detail in details if detail)


def _representation(vectors: Representation) -> str:
    if not vectors.encoder:
        return f"random vectors of width {vectors.width}"
    name = vectors.encoder.rstrip("/").rsplit("/", 1)[-1]
    if vectors.untrained_seed is not None:
        name += f" (untrained, seed {vectors.untrained_seed})"
    return name if vectors.layer is None else f"{name} layer {vectors.layer}"


def _distinct(
    things: Iterable[Thing], name: Callable[[Thing], str], *details: Callable[[Thing], str]
) -> dict[Thing, str]:
    """Add to each name only the details that separate it from its namesakes."""
    names = {thing: name(thing) for thing in things}
    for detail in details:
        for namesakes in group_by(names, names.__getitem__).values():
            if len({detail(thing) for thing in namesakes}) > 1:
                for thing in filter(detail, namesakes):
                    names[thing] += f" [{detail(thing)}]"
    return names
