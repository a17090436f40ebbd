"""Saving a bank between chunks, so that an interrupted one carries on."""

import io
import logging
import signal
import threading
import time
import zipfile
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback

from probing.core.spec import Parse, Scores, Statistic, Truth
from probing.files import publish
from probing.training.bank import Bank
from probing.training.outcome import Outcome
from probing.training.stopping import Snapshot, Stopping

log = logging.getLogger(__name__)

_SCORES = Parse, Scores, Statistic, Truth
_STORED: list[Any] = [Outcome, Snapshot, Stopping, *_SCORES]
# A pickle names each class by its module, which for these may be the package itself.
_STORED += [(kind, f"probing.core.spec.{kind.__name__}") for kind in _SCORES]


class Checkpoint(Callback):
    """A callback that saves the bank at intervals, and at its end."""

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
