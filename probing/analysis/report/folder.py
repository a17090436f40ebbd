"""Writing the report's folder."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from probing.analysis import notes
from probing.analysis.paper import sheets as theory_sheets
from probing.analysis.paper.table_1 import table_1
from probing.analysis.report import sheets
from probing.analysis.report.catalogue import all_tables
from probing.analysis.report.charts import charts
from probing.analysis.report.export import to_csv, to_latex
from probing.analysis.study import Analysis
from probing.analysis.text import Sheet
from probing.errors import InputError
from probing.files import publish

PAGE = "index.html"
MANIFEST = ".report-files"  # what we wrote last time, and so may remove


@dataclass(frozen=True)
class Report:
    page: Path
    tables: dict[str, pd.DataFrame]  # by the name of the CSV file, less its suffix
    figures: dict[str, Path]  # PNG files; each has a PDF beside it


def write_report(analysis: Analysis, folder: Path, *, source: str = "") -> Report:
    """Write the page, tables and figures, replacing any earlier report in `folder`.

    `source` completes the page's sentence "Read ...", which says what the report covers.
    """
    from probing.analysis.report import drawing, page  # slow: matplotlib and jinja2

    if not analysis.results:
        raise InputError("there are no results to report")
    tables = all_tables(analysis)
    shown = _sheets(analysis, tables)
    files = {f"{name}.csv": to_csv(table).encode() for name, table in tables.items()}
    labelled = " ".join(notes.model_labelled(analysis.names))
    files |= {
        f"latex/{name}.tex": to_latex(sheet, labelled).encode() for name, sheet in shown.items()
    }
    listed = list(files)
    images, figures = [], {}
    for chart in charts(analysis):
        png, pdf = drawing.render(chart)
        files |= {f"figures/{chart.name}.png": png, f"figures/{chart.name}.pdf": pdf}
        images.append((chart, png))
        figures[chart.name] = folder / "figures" / f"{chart.name}.png"
    files[PAGE] = page.render(analysis, tables, shown, images, listed, source).encode()
    return Report(write_files(folder, files), tables, figures)


def _sheets(analysis: Analysis, tables: Mapping[str, pd.DataFrame]) -> dict[str, Sheet]:
    """The tables that go both on the page and into LaTeX."""
    found = {
        "table_1": table_1(analysis),
        "recommended": sheets.recommended(analysis),
        "scores": sheets.further_scores(analysis),
        "baselines": sheets.baselines(analysis),
        "codelength": sheets.codelength(analysis),
        "conditional": sheets.conditional(analysis),
    }
    for number, sheet in enumerate(sheets.representations(analysis), 1):
        found[f"comparisons_{number}"] = sheet
    for number, (group, findings) in enumerate(analysis.findings.items(), 1):
        caption = analysis.names.group(group.first)
        found[f"rules_{number}"] = theory_sheets.rules(findings, analysis.units, caption)
    if "information" in tables:
        table = tables["information"]
        main = [member.setting.id for group in analysis.main_groups for member in group.members]
        found["information"] = theory_sheets.information(table[table.id.isin(main)], analysis.units)
    if "regret" in tables:
        found["regret"] = theory_sheets.regret(tables["regret"], analysis.units)
    return {name: sheet for name, sheet in found.items() if sheet.rows}


def check_writable(folder: Path, names: Iterable[str]) -> None:
    """A report never overwrites a file that it did not write."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a report needs a folder")
    ours = _written(folder)
    if theirs := [name for name in names if name not in ours and (folder / name).exists()]:
        raise InputError(
            f"{folder / theirs[0]} is not from an earlier report, and would be overwritten. Move "
            "it, or choose another folder"
        )


def write_files(folder: Path, files: Mapping[str, bytes]) -> Path:
    """In place of an earlier report's. Gives the page."""

    def write(name: str, content: bytes) -> None:
        with publish(folder / name) as file:
            file.write(content)

    check_writable(folder, files)
    for name in _written(folder).difference(files):
        stale = folder / name
        if stale.is_file() and stale.resolve().is_relative_to(folder.resolve()):
            stale.unlink()
    # The list goes first, so that the next run also clears up after an interrupted one.
    write(MANIFEST, "\n".join(files).encode())
    for name, content in files.items():
        write(name, content)
    return folder / PAGE


def _written(folder: Path) -> set[str]:
    manifest = folder / MANIFEST
    return set(manifest.read_text(errors="replace").splitlines()) if manifest.exists() else set()
