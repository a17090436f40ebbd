"""What `probing.scan` returns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from probing.files import expand_home
from probing.findings.intervals import Estimate
from probing.findings.text import lines
from probing.report.folder import write_alone, write_files
from probing.report.terminal import warning_lines
from probing.scanning import exhibits, page, tables, wording
from probing.scanning.cautions import cautions
from probing.scanning.findings import Findings
from probing.training.trained import TrainedProbe

if TYPE_CHECKING:  # matplotlib is slow to import
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Best:
    """The layer to use. `test` scores the whole choice, on rows that had no part in it."""

    model: str | None
    layer: Hashable
    test: Mapping[str, Estimate]  # by measure
    transfer: Mapping[str, Mapping[str, Estimate]]  # by the name in `also_test`, then by measure
    probe: TrainedProbe = field(repr=False)


@dataclass(frozen=True)
class Scan:
    """Print it for the answer. Losses and information are in nats."""

    _found: Findings = field(repr=False)

    @property
    def decodable(self) -> bool:
        """The labels beat their shuffles (p <= 0.05), and the probe clearly beats the prior."""
        return self._found.decodable

    @property
    def p_value(self) -> float:
        """Of a permutation test that allows for the choice of layer; 1 / (shuffles + 1) at best."""
        return self._found.p_value

    @property
    def best(self) -> Best:
        found = self._found
        transfer = {name: dict(each.judged.estimates) for name, each in found.transfer.items()}
        return Best(
            found.best.model, found.best.key, dict(found.test.estimates), transfer, found.probe
        )

    @property
    def layers(self) -> pd.DataFrame:
        """A row for each layer: scores, intervals, and whether it is `clearly_worse`."""
        return tables.layers(self._found)

    @property
    def baselines(self) -> pd.DataFrame:
        """A row for each baseline: its scores, and the best layer's paired `difference` from it."""
        return tables.baselines(self._found)

    @property
    def transfer(self) -> pd.DataFrame:
        """A row for each set of `also_test`: its `verdict` and scores."""
        return tables.transfer(self._found)

    @property
    def erasure(self) -> pd.DataFrame:
        """With `erase`: the scores of untouched and randomly erased vectors, and `difference`s."""
        return tables.erasure(self._found)

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each tested example, by a probe that never saw it. Sort it by `loss`."""
        return tables.predictions(self._found)

    @property
    def warnings(self) -> list[str]:
        return cautions(self._found)

    def plot(self) -> "Figure":
        """Scores by layer. A notebook shows it; elsewhere, call its `savefig`."""
        from probing.report.drawing import draw
        from probing.report.fonts import warn_of

        figure = draw(exhibits.main_chart(self._found))
        warn_of(figure.unwritten)
        return figure

    def report(self, path: str | Path) -> Path:
        """Write the page, tables and probe into a folder, or the page alone to a .html file."""
        if (path := expand_home(path)).suffix == ".html":
            return write_alone(page.document(self._found), path)
        return write_files(path, page.files(self._found))

    def __repr__(self) -> str:
        parts = lines(wording.sentences(self._found)), warning_lines(self.warnings)
        return "\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        from probing.report.page import fragment

        return fragment(page.document(self._found))
