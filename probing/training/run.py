"""Running one bank under a Lightning Trainer, and turning its outcomes into results."""

import logging
import math
import platform
import signal
import tempfile
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.seed import isolate_rng
from torch import Tensor

from probing.corpus.examples import Ints
from probing.spec import Fit, OnlineCode, Result, Stop
from probing.training.bank import Bank, DevWatcher, Outcome
from probing.training.callbacks import Checkpoint, Progress
from probing.training.data import ProbeData
from probing.training.draws import code_blocks
from probing.training.options import TrainerOptions, device_name
from probing.training.workers import Workers
from probing.training.workload import Workload

LIBRARIES = ("probe-select", "torch", "pytorch-lightning", "transformers", "flair", "numpy")


@dataclass(frozen=True)
class Trained:
    result: Result
    weights: dict[str, Tensor]  # empty unless asked for


@dataclass(frozen=True)
class BankRun:
    """The training of `fits`, which share their data, probe shape and batch size."""

    fits: Sequence[Fit]
    workload: Workload
    options: TrainerOptions
    checkpoints: Path | None = None  # a folder of this bank's own
    keep_weights: bool = False
    watcher: DevWatcher | None = None

    def train(self) -> list[Trained]:
        """Every fit, or none if a limit in the options cut the bank short."""
        if self.fits[0].task == "codelength":
            return self._online_code()
        outcomes = self._fit()
        if outcomes is None:
            return []
        summary = self.workload.examples.summary()
        trained = []
        for fit in self.fits:
            ending, test = outcomes[fit.key].ending, outcomes[fit.key].test
            best = ending.best
            result = Result(
                fit,
                stop=ending.stop,
                steps=ending.steps,
                best_step=best.step if best else 0,
                curve=ending.curve,
                dev=best.dev if best else None,
                test=test,
                summary=summary,
                provenance=_provenance(device_name(self.options)),
                unknown_words=self.workload.unknown_words.get(fit.representation, 0),
            )
            trained.append(Trained(result, best.weights if best else {}))
        return trained

    def _online_code(self) -> list[Trained]:
        """Each block is sent under a fresh probe that was trained on all the blocks before it."""
        examples = self.workload.examples
        blocks = code_blocks(examples, self.fits[0].task_seed or 0)
        stages = []
        sent = accumulate(blocks, lambda before, block: np.concatenate([before, block]))
        for before, block in zip(sent, blocks[1:], strict=False):
            outcomes = self._fit(train=before, test=block)
            if outcomes is None:
                return []
            stages.append(outcomes)

        summary, trained = examples.summary(), []
        first = len(blocks[0]) * math.log2(len(examples.classes))
        for fit in self.fits:
            own = [stage[fit.key] for stage in stages]
            stops = {outcome.ending.stop for outcome in own}
            order: tuple[Stop, ...] = ("diverged", "budget")
            bits = [sum(o.test.loss_sums) / math.log(2) for o in own if o.test]
            code = OnlineCode(tuple(map(len, blocks)), (first, *bits))
            result = Result(
                fit,
                stop=next((stop for stop in order if stop in stops), "patience"),
                steps=sum(outcome.ending.steps for outcome in own),
                best_step=0,
                curve=(),
                dev=None,
                test=None,
                summary=summary,
                provenance=_provenance(device_name(self.options)),
                unknown_words=self.workload.unknown_words.get(fit.representation, 0),
                code=None if "diverged" in stops else code,
            )
            trained.append(Trained(result, {}))
        return trained

    def _fit(
        self, train: Ints | None = None, test: Ints | None = None
    ) -> dict[str, Outcome] | None:
        options = self.options
        device = torch.device(device_name(options))
        data = ProbeData(self.workload, self.fits, device, train=train, test=test)
        watcher = self.watcher if train is None else None
        with _contained(options.threads), Workers(device) as workers:
            bank = Bank(self.fits, data, workers, keep_weights=self.keep_weights, watcher=watcher)
            callbacks: list[Callback] = []
            if self.checkpoints and not options.trial:
                path = self.checkpoints / f"{device.type}-{len(data.splits['train'])}.pt"
                checkpoint = Checkpoint(bank, path, options.checkpoint_seconds)
                checkpoint.resume()
                callbacks.append(checkpoint)
            if bank.live:
                if options.progress:
                    callbacks.append(Progress(bank))
                _trainer(options, callbacks).fit(bank, datamodule=data)
        finished = all(fit.key in bank.outcomes for fit in self.fits)
        return bank.outcomes if finished and not options.trial else None


def _trainer(options: TrainerOptions, callbacks: list[Callback]) -> Trainer:
    return Trainer(
        accelerator=options.accelerator,
        devices=1,
        max_epochs=1,  # one endless run of chunks; the bank counts its own epochs
        max_time=options.max_time,
        fast_dev_run=options.fast_dev_run or False,
        limit_train_batches=options.limit_train_batches,
        callbacks=callbacks,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        # Under Slurm, Lightning would requeue the job and resume any hpc_ckpt in its root folder.
        plugins=[LightningEnvironment()],
        default_root_dir=Path(tempfile.gettempdir(), uuid.uuid4().hex),  # never created
    )


@contextmanager
def _contained(threads: int | None) -> Iterator[None]:
    """Keep Lightning quiet, make its exits honest, and leave the process as it was."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels, outside = [logger.level for logger in loggers], torch.get_num_threads()
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    torch.set_num_threads(threads or outside)
    try:
        with warnings.catch_warnings(), isolate_rng(include_cuda=False), torch.enable_grad():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None  # Lightning's own status is 0
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        raise
    finally:
        torch.set_num_threads(outside)
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@cache
def _provenance(device: str) -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in LIBRARIES}
    return {
        **{name: library.version for name, library in found.items() if library},
        "python": platform.python_version(),
        "device": device if device == "cpu" else torch.cuda.get_device_name(device),
    }
