"""What `probing.scan` returns, and the report folder from which it can be opened again."""

import io
import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from probing.api.results import JudgedAnswer, LayerAnswer
from probing.core.solvers import SOLVERS
from probing.core.spec import digest
from probing.errors import InputError
from probing.findings import Estimate, Findings, analyse
from probing.findings.erasures import RANDOM, UNTOUCHED
from probing.findings.intervals import jointly
from probing.findings.measured import Measured
from probing.findings.mistakes import mistakes_files, read_mistakes
from probing.findings.scans import MODEL_ANSWER, PROBED, Scanned, transfer_key
from probing.findings.standings import main_score
from probing.findings.tables import Row, beyond_table, estimate_columns
from probing.findings.text import lines, slug
from probing.report.folder import PAGE, csv_files, write_files
from probing.report.sections.contents import document
from probing.report.terminal import summary
from probing.store import Store, to_line

if TYPE_CHECKING:  # imports torch
    from probing.training.trained import TrainedProbe

RECORD, PROBE = "scan.json", "probe.safetensors"
_TABLES = (
    "scores",
    "layers",
    "baselines",
    "predictions",
    "transfer",
    "beyond",
    "erasure",
    "scores_by",
)
# What a report of one label writes beside its figures and tables, to be checked before any work.
FILES = (PAGE, RECORD, PROBE, "layers.png", *(f"{name}.csv" for name in _TABLES))


@dataclass(frozen=True)
class SiteRecord:
    """A site as the caller names it, with the key of its fit for each kind of vectors."""

    model: str | None
    layer: Hashable
    fits: Mapping[str, str]
    pooling: str | None = None  # if the scan chose among several


@dataclass(frozen=True)
class ScanRecord:
    """Which of some results make up one scan."""

    procedures: Mapping[str, str]  # the key of the whole choice, for each kind of vectors
    sites: Sequence[SiteRecord]


@dataclass(frozen=True)
class Best:
    """The layer to use. `test` scores the whole choice, on rows that had no part in it."""

    model: str | None
    layer: Hashable
    test: Mapping[str, Estimate]  # by measure
    transfer: Mapping[str, Mapping[str, Estimate]]  # by the name in `also_test`, then by measure
    _probe: "TrainedProbe | Path" = field(repr=False)
    pooling: str | None = None  # of pairs: "last", "mean" or "difference"

    @cached_property
    def probe(self) -> "TrainedProbe":
        """The probe at that layer, trained on the train split, or else on all rows."""
        from probing.training.saved import open_probe

        return open_probe(self._probe) if isinstance(self._probe, Path) else self._probe


@dataclass(frozen=True, repr=False, eq=False)
class Scan(JudgedAnswer):
    """The answer for one label. Print it. Losses and information are in nats."""

    _record: ScanRecord
    _probe: "TrainedProbe | Path"

    @property
    def key(self) -> str:
        """A digest of the question: the rows, the models and every option that changes a score."""
        return self._record.procedures[PROBED]

    @property
    def p_value(self) -> float:
        """The p-value of a permutation test that allows for the choice of layer."""
        return self._scanned.measured.p_value or 1.0

    @cached_property
    def best(self) -> Best:
        """The chosen layer, with its probe and the scores of the whole choice."""
        scanned, site = self._scanned, self._best_site
        transfer = {name: each.there.estimates() for name, each in scanned.transfer.items()}
        return Best(
            site.model,
            site.layer,
            scanned.measured.estimates(),
            transfer,
            self._probe,
            site.pooling,
        )

    @property
    def layers(self) -> pd.DataFrame:
        """A row for each layer: scores, intervals, and whether it is `clearly_worse`."""
        rows = []
        for site in self._record.sites:
            row, is_best = _place(site), site.fits[PROBED] == self._scanned.procedure.chosen
            if own := self._findings.measured(site.fits[PROBED]):
                strength = SOLVERS[own.fit.probe.solver].strength
                row |= _columns(own)
                row |= {strength: own.setting.any_result.strength} if strength else {}
            others = len(self._record.sites) - 1
            worse = not is_best and (not own or jointly(self._scanned.lead(own), others).low > 0)
            rows.append(row | {"best": is_best, "clearly_worse": worse})
        return pd.DataFrame(rows)

    @property
    def baselines(self) -> pd.DataFrame:
        """A row for each baseline: its scores, and the best layer's paired `difference` from it."""
        return baselines_table(self._scanned)

    @property
    def transfer(self) -> pd.DataFrame:
        """A row for each set of `also_test`: its `verdict` and scores."""
        return pd.DataFrame(
            {"set": name, "verdict": each.verdict, "rows": each.there.test_rows}
            | {"p_value": each.p_value}
            | _columns(each.there)
            | (
                estimate_columns("false_alarms", each.flagged)
                if each.flagged and each.verdict == "only negatives"
                else {}
            )
            for name, each in self._scanned.transfer.items()
        )

    @property
    def transfer_predictions(self) -> dict[str, pd.DataFrame]:
        """The probe's predictions on each set of `also_test`, in tables like `predictions`."""
        found = self._findings.predictions
        return {name: found[transfer_key(self.key, name)].copy() for name in self._scanned.transfer}

    @property
    def beyond(self) -> pd.DataFrame:
        """A row for each confound: the `information` that the vectors add to its own, `alone`."""
        return beyond_table(self._scanned)

    @property
    def scores_by(self) -> pd.DataFrame:
        """A row for each value of each column of `scores_by`, with its held-out scores."""
        return pd.DataFrame(
            {"column": column, "value": value, "rows": own.rows}
            | _columns(own.scores)
            | ({f"model_{k}": v for k, v in _columns(own.answer).items()} if own.answer else {})
            for column, parts in self._scanned.breakdowns.items()
            for value, own in parts.items()
        )

    @property
    def erasure(self) -> pd.DataFrame:
        """The scores of untouched and randomly erased vectors, if the scan had `erase`.

        `difference` is the erased vectors' information less theirs, at the same layer. The rows
        with the layer "best" are of the whole scans, each with its own choice of layer.
        """
        findings, record, rows = self._findings, self._record, []
        for kind in (kind for kind in (UNTOUCHED, RANDOM) if kind in record.procedures):
            whole = findings.scans[record.procedures[kind]].measured
            pairs: list[tuple[Row, Any, Any]] = [({"layer": "best"}, self._scanned.measured, whole)]
            for site in record.sites:
                ours, theirs = (findings.measured(site.fits[each]) for each in (PROBED, kind))
                pairs.append((_place(site), ours, theirs))
            rows += [
                {"vectors": kind, **place, **_columns(theirs), **_differences(ours, theirs)}
                for place, ours, theirs in pairs
                if ours and theirs
            ]
        return pd.DataFrame(rows)

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each tested example, by a probe that never saw it. Sort it by `loss`."""
        return self._findings.predictions[self.key].copy()

    def _write_folder(self, folder: Path) -> Path:
        return _write(folder, self._findings, {"": self})

    @property
    def _best_site(self) -> SiteRecord:
        return next(
            s for s in self._record.sites if s.fits[PROBED] == self._scanned.procedure.chosen
        )

    @property
    def _scanned(self) -> Scanned:
        return self._findings.scans[self.key]


@dataclass(frozen=True, repr=False, eq=False)
class Scans(LayerAnswer, Mapping[str, Scan]):
    """The answers for several labels: a `Scan` under each name, with one figure and one report."""

    _scans: Mapping[str, Scan]

    @classmethod
    def of(cls, scans: Mapping[str, Scan]) -> Self:
        parts = [each._findings for each in scans.values()]
        findings = analyse(
            (result for each in parts for result in each.all),
            mistakes={key: own for each in parts for key, own in each.mistakes.items()},
            predictions={key: own for each in parts for key, own in each.predictions.items()},
        )
        return cls(findings, scans)

    @property
    def key(self) -> str:
        """A digest of all its questions."""
        return digest([scan.key for scan in self.values()])

    @property
    def table(self) -> pd.DataFrame:
        """A row for each scan: its verdict, best layer and scores, beside the model's own."""
        return pd.DataFrame(
            {"name": name, "verdict": scan.verdict, "p_value": scan.p_value}
            | _place(scan._best_site)
            | _columns(scan._scanned.measured)
            | ({f"model_{k}": v for k, v in _columns(own).items()} if own else {})
            for name, scan in self.items()
            for own in [scan._scanned.baselines.get(MODEL_ANSWER)]
        )

    def __getitem__(self, name: str) -> Scan:
        return self._scans[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._scans)

    def __len__(self) -> int:
        return len(self._scans)

    def __repr__(self) -> str:
        if self._findings.suite:
            return summary(self._findings, tabled=False)
        return "\n\n".join(f"{lines([f'{name}:'])}\n{scan}" for name, scan in self.items())

    def _write_folder(self, folder: Path) -> Path:
        return _write(folder, self._findings, self._scans)


def baselines_table(scanned: Scanned) -> pd.DataFrame:
    return pd.DataFrame(
        {"baseline": name, **_columns(theirs), **_differences(scanned.measured, theirs)}
        | {"clearly_worse": scanned.beats(theirs)}
        for name, theirs in scanned.baselines.items()
    )


def open_report(folder: Path) -> Scan | Scans:
    """Open what `report` wrote for a scan. Only its probe needs torch, once it is asked for."""
    stored, mistakes, scans = Store(folder).read(), read_mistakes(folder), {}
    try:
        for each in json.loads((folder / RECORD).read_bytes())["scans"]:
            record = ScanRecord(each["procedures"], [SiteRecord(**own) for own in each["sites"]])
            results, key = [stored[own] for own in each["results"]], record.procedures[PROBED]
            tables = {of: pd.read_parquet(folder / name) for of, name in each["tables"].items()}
            findings = analyse(results, mistakes={key: mistakes.get(key, [])}, predictions=tables)
            scans[each["name"]] = Scan(findings, record, folder.absolute() / each["folder"] / PROBE)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"the report in {folder} is incomplete or damaged: {error!r}") from None
    return scans[""] if list(scans) == [""] else Scans.of(scans)


def _write(folder: Path, findings: Findings, scans: Mapping[str, Scan]) -> Path:
    """Write the page and each scan's tables and probe, with all that `open_report` reads."""
    from probing.report.page import with_files  # slow: matplotlib and jinja2

    shown = csv_files({"scores": findings.scores})
    stored, records = mistakes_files(findings.mistakes), []
    for number, (name, scan) in enumerate(scans.items(), 1):
        own = "" if list(scans) == [""] else f"{slug(str(number), str(name))}/"
        tables = {own + table: getattr(scan, table) for table in _TABLES}
        for at, (other, rows) in enumerate(scan.transfer_predictions.items(), 1):
            tables[own + slug("predictions", str(at), other)] = rows
        shown |= csv_files({table: rows for table, rows in tables.items() if len(rows)})
        shown[own + PROBE] = scan.best.probe.as_bytes()
        predicted = scan._findings.predictions
        paths = {key: f"predictions/{number}_{at}.parquet" for at, key in enumerate(predicted)}
        stored |= {paths[key]: as_parquet(table) for key, table in predicted.items()}
        keys = [result.fit.key for result in scan._findings.all]
        parts = {"name": name, "folder": own, "results": keys, "tables": paths}
        records.append(parts | asdict(scan._record))
    stored[RECORD] = json.dumps({"scans": records}, default=_as_json).encode()
    stored["results/scan.jsonl"] = b"".join(map(to_line, findings.all))
    files = with_files(document(findings), shown)
    for kind in "png", "pdf":  # the main figure, under a name that no option changes
        files[f"layers.{kind}"] = next(files[name] for name in files if name.endswith(f".{kind}"))
    return write_files(folder, files | stored)


def as_parquet(table: pd.DataFrame) -> bytes:
    """Serialise a table. Values that Parquet cannot hold, such as mixed types, are kept as text."""

    def storable(values: Any) -> Any:
        kinds = {type(value) for value in values} if values.dtype == object else {int}
        if kinds <= {bool} or kinds <= {int}:
            return values
        return values.map(lambda value: str(value).encode(errors="replace").decode())

    levels = [storable(table.index.get_level_values(at)) for at in range(table.index.nlevels)]
    table = table.reset_index(drop=True).apply(storable)
    table.index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    table.to_parquet(file := io.BytesIO())
    return file.getvalue()


def _as_json(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else str(value)


def _place(site: SiteRecord) -> Row:
    named = {"model": site.model, "pooling": site.pooling}
    return {name: value for name, value in named.items() if value} | {"layer": site.layer}


def _columns(scored: Measured) -> Row:
    pairs = (estimate_columns(*each).items() for each in scored.estimates().items())
    return {column: value for own in pairs for column, value in own}


def _differences(ours: Measured, theirs: Measured) -> Row:
    score = main_score(ours.test)
    in_information = estimate_columns("difference", ours.contrast(theirs, "information"))
    return in_information | estimate_columns(f"{score}_difference", ours.contrast(theirs, score))
