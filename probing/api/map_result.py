"""What `probing.locate` returns, and the report folder from which it can be opened again."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pandas as pd

from probing.api.results import JudgedAnswer
from probing.api.scan_result import PROBE, as_parquet, baselines_table
from probing.errors import InputError
from probing.findings import Estimate, Findings, analyse
from probing.findings.maps import SiteMap
from probing.findings.standings import Verdict
from probing.report.folder import PAGE, csv_files, write_report
from probing.report.terminal import summary
from probing.store import to_line
from probing.training.probe_file import probe_path

if TYPE_CHECKING:  # imports torch
    from probing.training.trained import TrainedProbe

_BEST_PROBE, _PREDICTIONS = "best_site.safetensors", "predictions/map.parquet"
FILES = PAGE, PROBE, _BEST_PROBE, "sites.csv", "predictions.csv"  # to be checked before any work


@dataclass(frozen=True)
class BestSite:
    """The one site to use. `test` scores the whole choice, on rows that had no part in it."""

    layer: Hashable
    site: int | str  # the head's or neuron's number, or the position or step
    test: Mapping[str, Estimate]  # by measure
    _probe: "TrainedProbe | Path" = field(repr=False)

    @cached_property
    def probe(self) -> "TrainedProbe":
        """The probe on that site alone, trained on the train split, or else on all rows."""
        return _opened(self._probe)


@dataclass(frozen=True, repr=False, eq=False)
class Locations(JudgedAnswer):
    """What `locate` found. Print it for the answer."""

    _probe: "TrainedProbe | Path"
    _best_probe: "TrainedProbe | Path"

    @classmethod
    def opened(cls, findings: Findings, folder: Path) -> Self:
        """Return the one map of a report's folder, or of a store."""
        fit, folder = findings.maps[0].result.fit, folder.absolute()
        if not (folder / _PREDICTIONS).exists():
            return cls(findings, probe_path(folder, fit), folder / _BEST_PROBE)
        try:
            findings = analyse(
                findings.all, predictions={fit.key: pd.read_parquet(folder / _PREDICTIONS)}
            )
        except (OSError, ValueError) as error:
            raise InputError(f"the report in {folder} is damaged: {error!r}") from None
        return cls(findings, folder / PROBE, folder / _BEST_PROBE)

    @property
    def key(self) -> str:
        """A digest of the question: the rows, the model and every option that changes a score."""
        return self._map.result.fit.key

    @property
    def verdict(self) -> Verdict:
        """The answer in a word: "decodable" if any site holds the labels, or "inconclusive"."""
        return self._map.verdict

    @property
    def p_value(self) -> float:
        """The smallest p-value of any site, which allows for the whole map."""
        return self._map.p_value

    @property
    def sites(self) -> pd.DataFrame:
        """A row for each site, strongest first: its held-out scores and its `p_value`."""
        return self._map.sites.reset_index(drop=True)

    @cached_property
    def best(self) -> BestSite:
        """The chosen site, with its probe and the scores of the whole choice."""
        found, place = self._map, self._map.best
        test = found.scanned.measured.estimates()
        return BestSite(found.layer(place), found.column(place), test, self._best_probe)

    @property
    def suffice(self) -> int | None:
        """How many heads or neurons explain nine tenths as much as more do, if any number does."""
        return self._map.located.suffice or None if self.decodable else None

    @property
    def kept(self) -> pd.DataFrame:
        """The rows of `sites` that `probe` reads."""
        return self._map.sites.loc[list(self._map.located.kept)].reset_index(drop=True)

    @cached_property
    def probe(self) -> "TrainedProbe":
        """The probe on the best sites together, trained on the train split, or else on all rows."""
        return _opened(self._probe)

    @property
    def concentration(self) -> pd.DataFrame:
        """What the best 1, 2, 4, ... sites explain together, beside other choices of as many."""
        return self._map.concentration

    @property
    def transfer(self) -> dict[str, pd.DataFrame]:
        """Matrices of training at one position, step or layer and testing at another."""
        return self._map.crossings

    @property
    def top_texts(self) -> pd.DataFrame:
        """The texts in which each of the strongest neurons is most active."""
        return self._map.top_texts

    @property
    def baselines(self) -> pd.DataFrame:
        """A row for each baseline: its scores, and the best site's paired `difference` from it."""
        return baselines_table(self._map.scanned)

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each tested example, by a probe on the site that was chosen without it."""
        if self.key not in self._findings.predictions:
            raise InputError("only the call itself and its report's folder have the predictions")
        return self._findings.predictions[self.key].copy()

    def __repr__(self) -> str:
        return summary(self._findings, tabled=False)

    @property
    def _map(self) -> SiteMap:
        return self._findings.maps[0]

    def _write_folder(self, folder: Path) -> Path:
        stored = {"results/map.jsonl": b"".join(map(to_line, self._findings.all))}
        if self._findings.predictions:
            stored |= csv_files({"predictions": self.predictions})
            stored |= {_PREDICTIONS: as_parquet(self.predictions)}
            stored |= {PROBE: self.probe.as_bytes(), _BEST_PROBE: self.best.probe.as_bytes()}
        return write_report(self._findings, folder, stored=stored).page


def _opened(probe: "TrainedProbe | Path") -> "TrainedProbe":
    if isinstance(probe, Path) and not probe.exists():
        raise InputError(f"this probe was not stored: there is no {probe}")
    from probing.training.saved import open_probe

    return open_probe(probe) if isinstance(probe, Path) else probe
