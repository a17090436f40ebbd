"""Any module under any optimizer: a bank of them in one resumable run of a Lightning Trainer."""

import io
import logging
import signal
import tempfile
import threading
import time
import uuid
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.seed import isolate_rng
from tqdm import tqdm

from probing.core.records import Limit, Parse, Scores, Statistic, Truth
from probing.core.spec import Fit
from probing.files import publish
from probing.training.bank import Bank
from probing.training.data import ProbeData
from probing.training.options import TrainerOptions
from probing.training.outcome import Outcome, Session
from probing.training.stopping import Snapshot, Stopping
from probing.training.views import Views
from probing.training.workers import Workers, numpy_on_one_thread

log = logging.getLogger(__name__)

_SCORES = Limit, Parse, Scores, Statistic, Truth
_STORED: list[Any] = [Outcome, Snapshot, Stopping, *_SCORES]
# A pickle names each class by its module, and a stored checkpoint may name these by that of `Fit`.
_STORED += [(kind, f"probing.core.spec.{kind.__name__}") for kind in _SCORES]


class Checkpoint(Callback):
    """A callback that saves the bank at intervals and at its end, so that it can carry on."""

    def __init__(self, bank: Bank, path: Path, seconds: float) -> None:
        self.bank, self.path, self.seconds = bank, path, seconds
        self._saved = time.monotonic()

    def resume(self, device: torch.device) -> None:
        """Restore the bank if it was saved. Tensors from any GPU are moved to `device`."""

        def place(storage: Any, saved_on: str) -> Any:
            # The states of random generators are on the CPU whatever the device, and must stay.
            return storage if saved_on == "cpu" else storage.to(device=device)

        if not self.path.exists():
            return
        content = self.path.read_bytes()
        try:
            with torch.serialization.safe_globals(_STORED):
                state = torch.load(_verified(content), map_location=place, weights_only=True)
        except MemoryError:
            raise
        except Exception as error:  # a damaged zip file raises a dozen kinds
            cause = str(error).partition("\n")[0][:80]
            log.warning(
                "Damaged checkpoint %s, or one of another release (%s): its bank starts again",
                self.path,
                cause,
            )
            return
        self.bank.restore(state)
        log.info("Resuming a bank from step %d", self.bank.step)

    def save(self) -> None:
        buffer = io.BytesIO()  # torch.save would report a full disk as a RuntimeError
        torch.save(self.bank.state(), buffer)
        with publish(self.path) as file:
            file.write(buffer.getbuffer())
        self._saved = time.monotonic()

    def on_train_batch_end(self, *_: Any) -> None:
        if time.monotonic() - self._saved >= self.seconds:
            self.save()

    def on_train_end(self, *_: Any) -> None:
        self.save()  # the bank may have been cut short, or be one stage of an online code


def _verified(content: bytes) -> io.BytesIO:
    """Return the archive, written anew from entries that match their checksums.

    torch checks none, and it obeys flags in the archive's directory, which no checksum covers.
    """
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(copy, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    copy.seek(0)
    return copy


class Termination(Callback):
    """A callback that puts SIGTERM off until the bank is saved, and then passes it on.

    Lightning would always exit. But Slurm announces preemption with SIGTERM, and submitit's handler
    ignores it so that the job lives to requeue itself on the SIGUSR2 that follows.
    """

    def __init__(self, checkpoint: Checkpoint | None) -> None:
        self.checkpoint = checkpoint
        self._outside, self._received = signal.getsignal(signal.SIGTERM), False

    def on_train_start(self, *_: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            # In place of Lightning's handler. Its teardown brings back the one from outside.
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_received", True))

    def on_train_batch_end(self, *_: Any) -> None:
        if self._received and self.checkpoint:
            self.checkpoint.save()
        self.pass_on()

    def pass_on(self) -> None:
        received, self._received = self._received, False
        if received and callable(self._outside):
            self._outside(signal.SIGTERM, None)
        elif received and self._outside != signal.SIG_IGN:
            raise SystemExit(128 + signal.SIGTERM)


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
    with (
        _contained(),
        _on_card(views.device),
        numpy_on_one_thread(),
        Workers(views.device) as workers,
    ):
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
    try:
        with ExitStack() as undo, warnings.catch_warnings(), isolate_rng(include_cuda=False):
            for logger in map(logging.getLogger, ("pytorch_lightning", "lightning_fabric")):
                undo.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.WARNING)
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    except SIGTERMException:  # in the moment before `Termination` takes over
        raise SystemExit(128 + signal.SIGTERM) from None  # Lightning's own status is 0
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        raise
