"""Any module under any optimizer: a bank of them in one run of a Lightning Trainer."""

import logging
import signal
import tempfile
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.seed import isolate_rng
from tqdm import tqdm

from probing.core.spec import Fit
from probing.training.bank import Bank
from probing.training.checkpoint import Checkpoint, Termination
from probing.training.data import ProbeData
from probing.training.options import TrainerOptions
from probing.training.outcome import Outcome, Session
from probing.training.views import Views
from probing.training.workers import Workers


class Progress(Callback):
    """A callback that shows a bar of the bank's steps, on a terminal only."""

    def __init__(self, bank: Bank) -> None:
        self.bank = bank
        budgets = [budget for member in bank.live for budget in member.fits]
        self.bar = tqdm(
            desc=f"Training {len(budgets)} fits",
            total=None if None in budgets else max(filter(None, budgets)),
            initial=bank.step,
            unit=" steps",
            leave=False,
            disable=None,
        )

    def on_train_batch_end(self, *_: Any) -> None:
        self.bar.set_postfix(probes=len(self.bank.live), refresh=False)
        self.bar.update(self.bank.step - self.bar.n)

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        self.bar.close()


def train(fits: Sequence[Fit], views: Views, session: Session) -> list[Outcome] | None:
    options, data = session.options, ProbeData(views, fits)
    with _contained(), _on_card(views.device), Workers(views.device) as workers:
        bank = Bank(fits, data, workers, keep_weights=session.keep_weights, watcher=session.watcher)
        checkpoint = None
        if session.checkpoints and not options.trial:
            path = session.checkpoints / f"{views.device.type}-{len(views.stage.train)}.pt"
            checkpoint = Checkpoint(bank, path, options.checkpoint_seconds)
            checkpoint.resume(views.device)
        if bank.live:
            termination, bar = Termination(checkpoint), Progress(bank) if options.progress else None
            callbacks: list[Callback] = [each for each in (checkpoint, termination, bar) if each]
            _trainer(options, views.device, callbacks).fit(bank, datamodule=data)
            termination.pass_on()  # a signal that came after the last chunk
    finished = [bank.outcomes[fit.key] for fit in fits if fit.key in bank.outcomes]
    return finished if len(finished) == len(fits) else None


def _trainer(options: TrainerOptions, device: torch.device, callbacks: list[Callback]) -> Trainer:
    return Trainer(
        accelerator=device.type,
        devices=[device.index] if device.type == "cuda" else 1,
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


def _on_card(device: torch.device) -> AbstractContextManager[object]:
    """Return a context that restores torch's current GPU, which Lightning changes."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


@contextmanager
def _contained() -> Iterator[None]:
    """Keep Lightning quiet, make its exits honest, and leave the process as it was."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings(), isolate_rng(include_cuda=False):
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    except SIGTERMException:  # in the moment before `Termination` takes over
        raise SystemExit(128 + signal.SIGTERM) from None  # Lightning's own status is 0
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        raise
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
