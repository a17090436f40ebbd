"""Writing the report's folder."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from probing.analysis.export import to_csv
from probing.analysis.study import Analysis
from probing.files import publish


@dataclass(frozen=True)
class Report:
    page: Path
    tables: dict[str, pd.DataFrame]  # by the name of the CSV file, less its suffix
    figures: dict[str, Path]  # PNG files; each has a PDF beside it


def write_report(analysis: Analysis, folder: Path, *, source: str = "") -> Report:
    tables = {name: getattr(analysis, name) for name in ("fits", "criteria", "correlations")}
    for name, table in tables.items():
        with publish(folder / f"{name}.csv") as file:
            file.write(to_csv(table).encode())
    return Report(folder / "index.html", tables, {})
