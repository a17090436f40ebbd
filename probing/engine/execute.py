"""The one run function: training what a plan still lacks, a bank at a time."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from probing.core.interventions import Intervention
from probing.core.objectives.numbering import left_out_of_f1
from probing.core.records import Result
from probing.core.spec import Data, Fit, Representation, digest
from probing.core.tasks import TASKS, reads
from probing.devices import tell_of_idle_gpu
from probing.engine.checkpoints import claimed, clear_up
from probing.engine.estimate import check_room, training_seconds
from probing.engine.sources import Source
from probing.errors import InputError
from probing.grouping import group_by
from probing.progress import LONG_SECONDS, in_words, say
from probing.store import Store
from probing.training.options import TrainerOptions, device_name
from probing.training.packing import pack
from probing.training.probe_file import holds_probe, probe_path

if TYPE_CHECKING:  # these import pandas or torch
    from probing.corpus.confounds import Confound
    from probing.engine.locator import Locator
    from probing.engine.scanner import Scanner
    from probing.training.outcome import DevWatcher
    from probing.training.run import Trained

log = logging.getLogger(__name__)

# A bank, and how to train it given a folder for its checkpoints.
Work = tuple[Sequence[Fit], Callable[[Path | None], list["Trained"]]]

open_store = cache(Store)  # the jobs of one process read each result file once


class Intervener(Protocol):
    """A loaded model that is changed as it runs."""

    def run(self, fits: Sequence[Fit]) -> list[Result]:
        """Return the results of fits that all change one layer."""
        ...


@dataclass(frozen=True)
class Plan:
    """The fits of one job or call, with all that it takes to train and store them."""

    source: Source | None  # None if the fits read no stored vectors
    fits: tuple[Fit, ...]
    trainer: TrainerOptions = field(default_factory=TrainerOptions)
    root: Path | None = None  # of the store; with none, nothing is read or written
    keep_probes: bool = False
    provenance: Mapping[Data, Mapping[str, str]] = field(default_factory=dict)  # added to results
    reader: str | None = None  # the model with which its saved probes read texts
    scanner: "Scanner | Locator | None" = None  # gives the results, if the fits are validated
    tested_on: Mapping[Data, Source] = field(default_factory=dict)  # for further test sets
    # Loads the model for these fits on a device. By default, it erases the source's labels.
    intervener: Callable[[Sequence[Fit], str], Intervener] | None = None
    spared: Sequence["Confound"] = ()  # what these predict of the labels is not erased

    def sparing(self, confounds: Sequence["Confound"]) -> "Plan":
        """Return the plan with ablations that erase only what the confounds do not predict."""
        if not confounds:
            return self
        given = sorted(confounds, key=lambda each: each.name)
        names, content = tuple(each.name for each in given), digest([c.digest for c in given])
        recipe = Intervention(beyond=names, digest=content)
        fits = (replace(f, intervention=recipe) if TASKS[f.task].ablates else f for f in self.fits)
        return replace(self, fits=tuple(fits), spared=given)

    def source_of(self, fit: Fit) -> Source:
        source = self.tested_on.get(fit.data, self.source)
        assert source is not None
        return source

    def files(self, fits: Iterable[Fit]) -> set[tuple[Representation, str, int, bool]]:
        """Return the vectors that these fits read, each with what its source's `disk` says."""
        read = {(self.source_of(fit), each) for fit in fits for each in reads(fit)}
        return {(each, *source.disk(each)) for source, each in read}


def representations(fits: Iterable[Fit]) -> list[Representation]:
    """Return the real vectors that these fits read."""
    return list(dict.fromkeys(each for fit in fits for each in reads(fit)))


def pending(plan: Plan, fits: Sequence[Fit]) -> list[Fit]:
    """Return the fits that have no result, or no sound probe though one is asked for."""
    if (root := plan.root) is None:
        return list(fits)
    stored = open_store(root).read()

    def lacks_probe(fit: Fit) -> bool:
        return stored[fit.key].test is not None and not holds_probe(probe_path(root, fit), fit)

    return [f for f in fits if f.key not in stored or (plan.keep_probes and lacks_probe(f))]


def execute(
    plan: Plan,
    watcher: "DevWatcher | None" = None,
    receive: "Callable[[Trained], None] | None" = None,
) -> list[Result]:
    """Train what is missing, and return the plan's results: all, unless this is a trial run.

    `receive` gets each fit that had to be trained, with its probe if the plan keeps those.
    """
    new = {}
    for trained in _train_pending(plan, watcher):
        new[trained.result.fit.key] = trained.result
        if receive:
            receive(trained)
    found = open_store(plan.root).read() if plan.root else new
    if plan.root:
        clear_up(plan.root, found)
    return [found[fit.key] for fit in plan.fits if fit.key in found]


def _train_pending(plan: Plan, watcher: "DevWatcher | None") -> Iterator["Trained"]:
    todo = pending(plan, plan.fits)
    if plan.root:
        finished = len(plan.fits) - len(todo)
        log.info("%d fits: %d finished, %d to train", len(plan.fits), finished, len(todo))
    changes = [] if plan.trainer.trial else [fit for fit in todo if TASKS[fit.task].intervenes]
    probes = [fit for fit in todo if not TASKS[fit.task].intervenes]
    if probes and not (plan.trainer.trial or TASKS[probes[0].task].maps):
        _look_ahead(plan, probes)
    training = _validations(plan.scanner, probes) if plan.scanner else _banks(plan, probes, watcher)
    for bank, run in chain(_interventions(plan, changes), training):
        with _claimed(plan, bank) as checkpoints:
            if not pending(plan, bank):  # another process trained them while this one waited
                continue
            if not (trained := run(checkpoints)) and not plan.trainer.trial:
                raise InputError("trainer.max_time ran out. The same command carries on")
            trained = [_with_provenance(each, plan) for each in trained]
            if plan.root:
                _store(plan.root, trained, plan.reader)
        if not trained:
            log.warning("This is a trial run, so nothing is stored")
            return
        yield from trained


def _look_ahead(plan: Plan, todo: Sequence[Fit]) -> None:
    """Refuse fits that cannot fit in memory, and say how long they take if that is long."""
    from probing.training.run import threads

    device = device_name(plan.trainer)
    with threads(plan.trainer.threads):
        examples = plan.source_of(todo[0]).load([], device).examples
    rows = len(examples.numbers("train"))
    check_room(todo, rows, device)
    if device != "cpu":
        return
    if (seconds := training_seconds(todo, rows, len(examples.classes))) >= LONG_SECONDS:
        say(f"Training these probes will take roughly {in_words(seconds)}")
        tell_of_idle_gpu()


def _validations(scanner: "Scanner | Locator", todo: Sequence[Fit]) -> Iterator[Work]:
    """Yield one site at a time, so that each is stored when it is done."""
    from probing.training.run import Trained

    def run(fit: Fit, _: Path | None) -> list[Trained]:
        return [Trained(scanner.result(fit))]

    return (([fit], partial(run, fit)) for fit in scanner.announced(todo))


def _banks(plan: Plan, todo: Sequence[Fit], watcher: "DevWatcher | None") -> Iterator[Work]:
    """Yield the banks. One that differs from the last only in its test set reuses its probes."""
    if not todo:
        return
    from probing.training.run import BankRun, threads

    device, banks = device_name(plan.trainer), list[list[Fit]]()
    for own in group_by(todo, lambda fit: fit.data).values():
        source, needed = plan.source_of(own[0]), representations(own)
        with threads(plan.trainer.threads):
            classes = source.load([], device).examples.classes
            left_out_of_f1(own[0].data, classes)  # a wrong name is refused before any work
            banks += pack(own, len(classes))
            unknown = source.load(needed, device).unknown_words  # all layers in one pass
        if count := max(unknown.values(), default=0):
            log.info("%s reads %d words as unknown", needed[0].encoder, count)
    last: dict[str, list[Trained]] = {}  # by the digest of what it was trained on

    def train(bank: Sequence[Fit], checkpoints: Path | None) -> list["Trained"]:
        # Mapped anew for each bank, so that a sweep over layers holds one at a time.
        workload = plan.source_of(bank[0]).load(representations(bank), device)
        run = BankRun(bank, workload, plan.trainer, checkpoints, plan.keep_probes, watcher)
        if not plan.tested_on:
            return run.train()
        if earlier := last.get(training := run.training_digest()):
            found = run.rescore(earlier)
        else:
            last.clear()
            found = last[training] = replace(run, keep_weights=True).train()
        return found if plan.keep_probes else [replace(each, weights={}) for each in found]

    alike = group_by(banks, lambda bank: tuple(replace(fit, data=todo[0].data) for fit in bank))
    yield from ((bank, partial(train, bank)) for own in alike.values() for bank in own)


def _interventions(plan: Plan, todo: Sequence[Fit]) -> Iterator[Work]:
    """Yield one layer's changes at a time, on a model that is loaded once."""
    if not todo:
        return
    from probing.interventions.ablation import Ablator
    from probing.training.run import Trained, threads

    banks, device = group_by(todo, lambda fit: fit.representation), device_name(plan.trainer)
    intervener: Intervener
    if plan.intervener:
        intervener = plan.intervener(todo, device)
    else:
        subject = plan.source_of(todo[0]).subject
        assert subject is not None
        features = np.hstack([each.features for each in plan.spared]) if plan.spared else None
        intervener = Ablator(subject, features, todo, device)

    def run(bank: Sequence[Fit], _: Path | None) -> list[Trained]:
        with threads(plan.trainer.threads):
            return list(map(Trained, intervener.run(bank)))

    yield from ((bank, partial(run, bank)) for bank in banks.values())


def _with_provenance(trained: "Trained", plan: Plan) -> "Trained":
    provenance = {**trained.result.provenance, **plan.provenance.get(trained.result.fit.data, {})}
    return replace(trained, result=replace(trained.result, provenance=provenance))


def _claimed(plan: Plan, bank: Sequence[Fit]) -> AbstractContextManager[Path | None]:
    if plan.root is None or plan.trainer.trial:  # which leaves a real run's checkpoint alone
        return nullcontext()
    stored = open_store(plan.root).read()
    return claimed(plan.root, [fit.key for fit in bank], plan.keep_probes, stored)


def _store(root: Path, trained: Sequence["Trained"], reader: str | None) -> None:
    for each in trained:
        if each.weights:
            probe = each.probe()
            probe.reader = (
                None if TASKS[probe.recipe.task].shared or probe.recipe.baseline else reader
            )
            probe.save(probe_path(root, each.result.fit))
    store = open_store(root)
    stored = store.read()
    if new := [each.result for each in trained if each.result.fit.key not in stored]:
        store.write(new)
    if diverged := sum(each.result.stop == "diverged" for each in trained):
        log.warning("%d fits diverged; try a lower optimizer.lr", diverged)
