"""A bank's progress bar."""

from typing import Any

from pytorch_lightning import Callback
from tqdm import tqdm

from probing.training.bank import Bank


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
