"""What happens beside training: checkpoints and the progress bar."""

import io
import logging
import pickle
import time
import zipfile
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from tqdm import tqdm

from probing.files import publish
from probing.spec import Scores, Statistic, Truth
from probing.training.bank import Bank
from probing.training.outcome import Outcome
from probing.training.stopping import Snapshot, Stopping

log = logging.getLogger(__name__)

_STORED: list[Any] = [Outcome, Scores, Snapshot, Statistic, Stopping, Truth]


class Checkpoint(Callback):
    """Saves a bank between chunks: every so often, when told to stop, and at its end."""

    def __init__(self, bank: Bank, path: Path, seconds: float) -> None:
        self.bank, self.path, self.seconds = bank, path, seconds
        self._saved = time.monotonic()

    def resume(self) -> None:
        if not self.path.exists():
            return
        try:
            with zipfile.ZipFile(self.path) as archive:
                if archive.testzip():  # torch.load does not check the checksums
                    raise zipfile.BadZipFile("wrong checksum")
            with torch.serialization.safe_globals(_STORED):
                state = torch.load(self.path, weights_only=True)
        except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, ValueError) as error:
            cause = str(error).partition("\n")[0][:80]
            log.warning("Damaged checkpoint %s (%s): its bank starts again", self.path, cause)
            return
        self.bank.restore(state)
        log.info("Resuming a bank from step %d", self.bank.step)

    def save(self) -> None:
        buffer = io.BytesIO()  # torch.save would report a full disk as a RuntimeError
        torch.save(self.bank.state(), buffer)
        with publish(self.path) as file:
            file.write(buffer.getbuffer())
        self._saved = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.received_sigterm or time.monotonic() - self._saved >= self.seconds:
            self.save()

    def on_train_end(self, *_: Any) -> None:
        self.save()  # the bank may have been cut short, or be one stage of an online code


class Progress(Callback):
    """A bar of steps, on a terminal only."""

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
