"""Training one bank by its solver, and turning the outcomes into results."""

import math
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib import metadata
from itertools import accumulate
from numbers import Integral
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from probing.core.objectives import OBJECTIVES
from probing.core.records import OnlineCode, Result, Stop
from probing.core.spec import Fit, Representation, content_hash, digest, plain
from probing.core.tasks import TASKS, reads
from probing.encoders.vectors import Tokens
from probing.torch_state import plain_torch
from probing.training.draws import code_blocks
from probing.training.options import TrainerOptions, training_device
from probing.training.outcome import DevWatcher, Outcome, Session
from probing.training.scoring import Candidate, final_scores, forward_of, summary_of
from probing.training.solvers import train_stage
from probing.training.trained import TrainedProbe, kept_beside
from probing.training.views import Views
from probing.training.workload import Stage, Workload

LIBRARIES = ("probe-select", "torch", "pytorch-lightning", "transformers", "flair", "numpy")
SAMPLE = 1000  # rows; enough for faults that are orders of magnitude


@dataclass(frozen=True)
class Trained:
    result: Result
    weights: dict[str, Tensor] = field(default_factory=dict)  # empty unless asked for
    features: int = 0
    scaling: dict[str, Tensor] = field(default_factory=dict)

    @plain_torch()
    def probe(self) -> TrainedProbe:
        fit, classes = self.result.fit, self.result.summary.classes
        return TrainedProbe.of(fit, self.features, classes, self.weights, self.scaling)


@dataclass(frozen=True)
class BankRun:
    """The training of one bank: the `fits` that `pack` put together."""

    fits: Sequence[Fit]
    workload: Workload
    options: TrainerOptions
    checkpoints: Path | None = None  # a folder of this bank's own
    keep_weights: bool = False
    watcher: DevWatcher | None = None

    def train(self) -> list[Trained]:
        """Train every fit, or return none if a limit in the options cut the bank short."""
        session = Session(self.options, self.checkpoints, self.keep_weights, self.watcher)
        with plain_torch(), threads(self.options.threads):
            if TASKS[self.fits[0].task].online:
                return self._online_code(replace(session, keep_weights=False, watcher=None))
            views = self._views(Stage.of(self.workload.examples))
            if (outcomes := train_stage(self.fits, views, session)) is None:
                return []
            return self._trained(outcomes, views)

    def training_digest(self) -> str:
        """Return a digest that two runs share if they would train the very same probes."""
        examples = self.workload.examples
        views, seen = self._views(Stage.of(examples)), np.arange(examples.splits["dev"].stop)
        sample = views.tensor(seen[:: max(1, len(seen) // 256)])
        shown = [
            (content_hash(view.labels[seen]), content_hash(view.inputs[sample].cpu().numpy()))
            for view in dict.fromkeys(views[fit] for fit in self.fits)
        ]
        recipes = [plain(fit) | {"data": None} for fit in self.fits]
        return digest([recipes, examples.classes, shown])

    @plain_torch()
    def rescore(self, earlier: Sequence[Trained]) -> list[Trained]:
        """Score on this run's test set the probes of a run with the same `training_digest`."""
        views, outcomes = self._views(Stage.of(self.workload.examples)), []
        for fit, each in zip(self.fits, earlier, strict=True):
            was, test = each.result, None
            if each.weights:
                probe = Candidate(fit, forward_of(fit, each.weights, views), was.dev)
                ((_, test),) = final_scores([probe], views)
            course = was.steps, was.best_step, was.curve, was.layer_weights
            outcomes.append(Outcome(was.stop, each.weights, was.dev, test, *course))
        return self._trained(outcomes, views)

    def _trained(self, outcomes: Sequence[Outcome], views: Views) -> list[Trained]:
        return [
            Trained(result, weights, views[fit].inputs.width, kept_beside(fit, weights, views))
            for result, outcome in zip(self._results(outcomes), outcomes, strict=True)
            for fit, weights in [(result.fit, outcome.weights)]
        ]

    @property
    def _device(self) -> str:
        return training_device(self.options, self.fits[0])

    def _views(self, stage: Stage) -> Views:
        return Views(self.workload, stage, torch.device(self._device))

    def _results(self, outcomes: Sequence[Outcome]) -> Iterator[Result]:
        workload = self.workload
        summary = summary_of(self.fits[0].data, workload.examples)
        facts = cache(partial(input_facts, workload))
        for fit, outcome in zip(self.fits, outcomes, strict=True):
            read = reads(fit)[-1:]  # the probed layer, or the last one of a mix
            yield Result(
                fit,
                *(outcome.stop, outcome.steps, outcome.best_step, outcome.curve),
                *(outcome.dev, outcome.test, summary),
                provenance=provenance(self._device),
                unknown_words=sum(workload.unknown_words.get(each, 0) for each in read),
                facts=None if TASKS[fit.task].is_control else facts(*read),
                layer_weights=outcome.layer_weights,
            )

    def _online_code(self, session: Session) -> list[Trained]:
        """Send each block under a fresh probe that was trained on all the blocks before it."""
        examples = self.workload.examples
        blocks, stages = code_blocks(examples, self.fits[0].task_seed or 0), []
        sent = accumulate(blocks, lambda before, block: np.concatenate([before, block]))
        for before, block in zip(sent, blocks[1:], strict=False):
            views = self._views(Stage(before, examples.numbers("dev"), block))
            if (outcomes := train_stage(self.fits, views, session)) is None:
                return []
            stages.append(outcomes)

        first, plain = self._bits_without_a_probe(blocks[0])
        totals, codes = [], []
        for own in ([stage[at] for stage in stages] for at in range(len(self.fits))):
            bits = [sum(o.test.loss_sums) / math.log(2) if o.test else math.inf for o in own]
            sound, stops = math.isfinite(sum(bits)), {outcome.stop for outcome in own}
            order: tuple[Stop, ...] = ("budget", "unconverged", "solved")
            stop: Stop = next((stop for stop in order if stop in stops), "patience")
            totals.append(Outcome(stop if sound else "diverged", steps=sum(o.steps for o in own)))
            codes.append(
                OnlineCode(tuple(map(len, blocks)), (first, *bits), plain) if sound else None
            )
        results = zip(self._results(totals), codes, strict=True)
        return [Trained(replace(result, code=code)) for result, code in results]

    def _bits_without_a_probe(self, first_block: np.ndarray) -> tuple[float, float | None]:
        """Return the cost of the first block and of all, under a uniform code or the prior's."""
        examples, objective = self.workload.examples, OBJECTIVES[self.fits[0].data.objective]
        if (uniform := objective.uniform_bits(len(examples.classes))) is not None:
            return len(first_block) * uniform, None
        train, dev = (examples.labels[examples.splits[split]] for split in ("train", "dev"))
        prior = objective.prior(train, len(examples.classes))
        bits = objective.prior_losses(prior, examples.labels, dev) / math.log(2)
        return float(bits[first_block].sum()), float(bits[examples.splits["train"]].sum())


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    outside = torch.get_num_threads()
    torch.set_num_threads(count or outside)
    try:
        yield
    finally:
        torch.set_num_threads(outside)


@cache
def provenance(device: str) -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in LIBRARIES}
    return {
        **{name: library.version for name, library in found.items() if library},
        "python": platform.python_version(),
        "device": torch.cuda.get_device_name(device) if device.startswith("cuda") else device,
    }


def input_facts(workload: Workload, representation: Representation) -> dict[str, float]:
    examples, vectors = workload.examples, workload.vectors[representation]
    words = examples.rows[examples.splits["train"], 0]
    some = vectors[words[:: max(1, len(words) // SAMPLE)]]
    sample = (some.last() if isinstance(some, Tokens) else some).astype(np.float64)
    facts = {**examples.facts, "scale": float(np.sqrt(np.mean(sample**2)))}
    # The columns' medians. Sorting is several times as fast as `np.median` along this axis.
    ordered = np.sort(np.ascontiguousarray(sample.T, np.float32))
    middle = ordered[:, [(len(sample) - 1) // 2, len(sample) // 2]].mean(1, np.float64)
    lengths = np.linalg.norm(sample - middle, axis=1)
    if (usual := np.median(lengths)) and (extreme := np.mean(lengths > 20 * usual)):
        facts["extreme"] = float(extreme)
    return {name: _rounded(value) for name, value in facts.items()}


def _rounded(value: float) -> float:
    """Round a measurement, whose later digits differ between machines. Counts stay exact."""
    return float(value if isinstance(value, Integral) else f"{value:.5g}")
