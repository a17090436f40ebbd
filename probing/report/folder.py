"""Writing the report's folder."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from probing.errors import InputError
from probing.files import publish
from probing.findings.findings import Findings
from probing.report.catalogue import all_tables
from probing.report.document import Document
from probing.report.replacing import check_creatable, replace_files
from probing.report.sections.contents import document
from probing.report.sheet import csv_bytes

PAGE = "index.html"
MANIFEST = ".report-files"  # what we wrote last time, and so may remove
# At the top of a page of ours: this release's, and the first's.
SIGNATURES = b'name="generator" content="probe-select"', b"<title>Which probe should I trust?<"


@dataclass(frozen=True)
class Report:
    page: Path
    tables: dict[str, pd.DataFrame]  # by the name of the CSV file, less its suffix
    figures: dict[str, Path]  # PNG files, in the page's order; each has a PDF beside it


def write_report(
    findings: Findings, folder: Path, *, source: str = "", stored: Mapping[str, bytes] | None = None
) -> Report:
    """Write the page, tables and figures, replacing any earlier report in `folder`.

    `source` completes the page's sentence "Read ...", which says what the report covers.
    `stored` are further files, which the page does not list.
    """
    from probing.report import page  # slow: matplotlib and jinja2

    content, tables = document(findings, source), all_tables(findings)
    files = page.with_files(content, csv_files(tables))
    figures = {Path(name).stem: folder / name for name in files if name.endswith(".png")}
    return Report(write_files(folder, {**files, **(stored or {})}), tables, figures)


def write_alone(content: Document, path: Path) -> Path:
    from probing.report import page

    if path.exists() and not _is_our_page(path):
        raise _not_ours(path)
    with publish(path) as file:
        file.write(page.alone(content).encode())
    return path


def csv_files(tables: Mapping[str, pd.DataFrame]) -> dict[str, bytes]:
    return {f"{name}.csv": csv_bytes(table) for name, table in tables.items()}


def exhibit_files(name: str, *, figure: bool) -> dict[str, str]:
    """Return the paths of the files of a figure or a table, by format."""
    if not figure:
        return {"CSV": f"tables/{name}.csv", "LaTeX": f"latex/{name}.tex"}
    forms = {"PDF": "pdf", "PNG": "png", "CSV": "csv", "LaTeX": "tex"}
    return {form: f"figures/{name}.{suffix}" for form, suffix in forms.items()}


def check_writable(folder: Path, names: Collection[str]) -> None:
    """Refuse a folder that cannot take these files, or where one would replace a user's own."""
    check_creatable(folder, names)
    ours = _written(folder)
    if theirs := [name for name in names if name not in ours and (folder / name).exists()]:
        raise _not_ours(folder / theirs[0])


def write_files(folder: Path, files: Mapping[str, bytes]) -> Path:
    """Write a report's files in place of an earlier report's, and return its page."""
    check_writable(folder, files)
    # The list comes first, so that the next report can clear up after a killed one. The page comes
    # last, so that a folder with a page is whole.
    ordered = {name: files[name] for name in sorted(files, key=lambda name: name == PAGE)}
    replace_files(folder, _written(folder), {MANIFEST: "\n".join(files).encode(), **ordered})
    return folder / PAGE


def _written(folder: Path) -> set[str]:
    """Return the names of the files that an earlier report wrote here."""
    manifest = folder / MANIFEST
    if not manifest.exists():
        return set()
    return {MANIFEST, *manifest.read_text("utf-8", "replace").splitlines()}


def _is_our_page(path: Path) -> bool:
    """Return whether a file is a page of ours, or is empty and so has nothing to lose."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        top = file.read(1000)
    return not top or any(signature in top for signature in SIGNATURES)


def _not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} is not from an earlier report, and would be overwritten. Move it, or write the "
        "report elsewhere"
    )
