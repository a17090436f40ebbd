"""What `ablate`, `dose_response` and `interchange` return. Opening one needs no torch."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np
import pandas as pd

from probing.api.results import Answer
from probing.core.examples import Floats
from probing.findings import Estimate
from probing.findings.doses import Doses
from probing.report.folder import write_report
from probing.report.terminal import summary
from probing.store import to_line


class _Intervened(Answer):
    """The answer of a change inside a model. `load_results` opens its report's folder."""

    def __repr__(self) -> str:
        return summary(self._findings, tabled=False)

    def _write_folder(self, folder: Path) -> Path:
        stored = {"results/intervention.jsonl": b"".join(map(to_line, self._findings.all))}
        return write_report(self._findings, folder, stored=stored).page


class _ByLayer(_Intervened, ABC):
    """The answer of a change that was made at each of several layers."""

    @property
    @abstractmethod
    def layers(self) -> pd.DataFrame:
        """A table with a `verdict` for each layer."""

    @property
    def verdict(self) -> str:
        """The answer in a word: "used" if at any layer, or else "not shown" or "no verdict"."""
        found = {*self.layers.verdict}
        return next((word for word in ("used", "not shown") if word in found), "no verdict")


class Ablation(_ByLayer):
    """What `ablate` found. Print it for the answer."""

    @property
    def layers(self) -> pd.DataFrame:
        """A row for each layer: its `verdict`, and the figures behind it."""
        return self._findings.ablation.copy()

    @property
    def used(self) -> list[int]:
        """The layers where erasing the labels does more harm than erasing meaningless ones."""
        return [int(layer) for layer in self.layers.layer[self.layers.used]]


class Interchange(_ByLayer):
    """What `interchange` found. Print it for the answer."""

    @property
    def layers(self) -> pd.DataFrame:
        """A row for each position, direction and layer: its `verdict`, `share` and `ceiling`."""
        return self._findings.interchange.copy()

    @property
    def used(self) -> list[int]:
        """The layers where a swap moves the answer towards the source's more than controls do."""
        return sorted({int(layer) for layer in self.layers.layer[self.layers.used]})

    @property
    def directions(self) -> list[Floats]:
        """The orthonormal rows [rank, width] that were swapped, for each row of `layers`."""
        cells = (cell for swaps in self._findings.interchanges for cell in swaps.cells)
        return [np.array(cell.swapped.axes) for cell in cells]


class DoseResponse(_Intervened):
    """What `dose_response` found. Print it for the answer."""

    @property
    def verdict(self) -> str:
        """The answer in a word: "steers", "not shown" or "no verdict"."""
        return self._doses.verdict

    @property
    def steers(self) -> bool:
        """Whether the labels are decodable, and the slope is clear and beats the controls'."""
        return self._doses.steers

    @property
    def slope(self) -> Estimate:
        """The change in the behaviour for each unit of strength."""
        return self._doses.slope

    @property
    def p_value(self) -> float:
        """The share of all directions, the probe's included, whose slope is as steep as its own."""
        return self._doses.p_value

    @property
    def curve(self) -> pd.DataFrame:
        """A row for each strength: the mean `change` and its `cost`, beside the controls'."""
        return self._findings.doses.copy()

    @property
    def generations(self) -> pd.DataFrame:
        """What the model writes after a few of the texts, at each strength."""
        return self._findings.generations.copy()

    @property
    def _doses(self) -> Doses:
        return self._findings.responses[0]
