"""A document as one self-contained HTML page, with a file for each table and figure beside it."""

import re
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from probing.findings.text import BLANK, slug
from probing.printable import visible
from probing.report import drawing, latex
from probing.report.chart import Chart
from probing.report.document import Block, Document, Listing, Shaded, pruned, unfolded
from probing.report.folder import PAGE, exhibit_files
from probing.report.glossary import Glossary
from probing.report.sheet import Cell, Sheet, as_frame, csv_bytes

_VERDICT_HEADING = re.compile("verdict|the criteria|by .+")


@dataclass(frozen=True)
class Exhibit:
    """A table or a figure in its place."""

    number: str  # such as "Table R3"
    name: str
    links: Mapping[str, str]  # by format
    pictures: Sequence[drawing.Picture] = ()
    unwritten: str = ""  # the characters that its files have no font for


@dataclass
class _Exhibits:
    """A page's tables and figures, numbered as they are added, with their files if asked for."""

    with_files: bool
    placed: dict[int, Exhibit] = field(default_factory=dict)  # by the block's id
    files: dict[str, bytes] = field(default_factory=dict)
    _seen: Counter[str] = field(default_factory=Counter)

    def add(self, block: Sheet | Chart) -> None:
        kind = "Figure" if isinstance(block, Chart) else "Table"
        name = slug(block.name)
        self._seen.update([kind, f"{kind} {name}"])
        # Names that differ only in what a file's name cannot hold are numbered.
        name += f"-{namesakes}" if (namesakes := self._seen[f"{kind} {name}"]) > 1 else ""
        links = exhibit_files(name, figure=kind == "Figure") if self.with_files else {}
        # R is for report: captions also cite a paper's tables and figures, by their plain numbers.
        exhibit = Exhibit(f"{kind} R{self._seen[kind]}", name, links)
        if isinstance(block, Chart):
            drawn = drawing.draw(block)
            unwritten = drawn.unwritten if links else ""
            exhibit = replace(exhibit, pictures=drawn.pictures(), unwritten=unwritten)
            content = _figure_files(block, drawn, name) if links else {}
        else:
            content = _table_files(block, name) if links else {}
        self.files |= {links[form]: own for form, own in content.items()}
        self.placed[id(block)] = exhibit


def with_files(document: Document, beside: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return every file of a report. `beside` are the data files, which the page lists."""
    exhibits = _Exhibits(with_files=True)
    html = _render("page.html", document, exhibits, list(beside))
    drawing.warn_of("".join(exhibit.unwritten for exhibit in exhibits.placed.values()))
    return {**beside, **exhibits.files, PAGE: html.encode()}


def alone(document: Document) -> str:
    """Return the page as HTML that links to no file."""
    return _render("page.html", document, _Exhibits(with_files=False), [])


def fragment(document: Document) -> str:
    """Return the answer alone as HTML, for a notebook, which brings its own styles."""
    return _render("notebook.html", replace(document, sections=()), _Exhibits(False), [])


def block_alone(block: Shaded) -> str:
    """Return shaded texts as HTML, for a notebook."""
    macros: Any = _environment(_Exhibits(with_files=False)).get_template("blocks.html").module
    return str(macros.shaded(block))


def _render(template: str, document: Document, exhibits: _Exhibits, files: Sequence[str]) -> str:
    answer, glossary = document.answer, Glossary()
    first = pruned([answer.table, *filter(None, [answer.chart])])
    sections = [replace(each, blocks=pruned(each.blocks)) for each in document.sections]
    sections = [section for section in sections if section.blocks]
    for block in unfolded([*first, *(block for each in sections for block in each.blocks)]):
        if isinstance(block, Sheet | Chart):
            exhibits.add(block)
    return (
        _environment(exhibits)
        .get_template(template)
        .render(
            answer=answer,
            terms=glossary.new_in(" ".join(_words([*answer.findings, *answer.warnings, *first]))),
            sections=[
                (s, glossary.new_in(" ".join(_words([s.intro, *s.blocks])))) for s in sections
            ],
            files=files,
        )
    )


def _environment(exhibits: _Exhibits) -> Environment:
    environment = Environment(
        loader=PackageLoader("probing.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda v: visible(v) if isinstance(v, str) and not isinstance(v, Markup) else v,
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "exhibit": lambda block: exhibits.placed[id(block)],
        "base64": lambda text: b64encode(text.encode()).decode(),
        "slug": slug,
        "tight": _tight,
        "font_warning": drawing.font_warning,
        "marker": drawing.marker_path,
        "cells": lambda sheet: [list(map(_listed, row)) for row in sheet.rows],
        "shared_labels": _shared_labels,
        "verdicts": _verdicts,
    }
    return environment


def _table_files(sheet: Sheet, name: str) -> dict[str, bytes]:
    return {"CSV": csv_bytes(as_frame(sheet)), "LaTeX": latex.table(sheet, name).encode()}


def _figure_files(chart: Chart, drawn: drawing.Drawing, name: str) -> dict[str, bytes]:
    points = pd.DataFrame(record for panel in chart.panels for record in panel.records())
    return {
        "PDF": drawn.as_pdf(),
        "PNG": drawn.as_bytes("png"),
        "CSV": csv_bytes(points),
        "LaTeX": latex.figure(chart, name).encode(),
    }


def _tight(sentence: str) -> Markup:
    """Return the sentence as HTML in which no line breaks inside an interval."""
    text = str(escape(visible(sentence)))
    return Markup(re.sub(r"\[[-\d.,]+ [-\d.]+\]", r'<span class="interval">\g<0></span>', text))


def _listed(cell: Cell) -> Any:
    """Return a cell for the page's script: a text, or a sort key, a figure and its interval."""
    if isinstance(cell, str):
        return visible(cell)
    key = round(cell.value, 6) if isfinite(cell.value) else None
    return [key, cell.figure + cell.mark, cell.interval]


def _shared_labels(sheet: Sheet) -> str:
    """Return the labels that all rows share. They have no column, but a filter may name them."""
    return " ".join(str(own[0]) for own in sheet.columns[: sheet.labels] if len(set(own)) == 1)


def _verdicts(row: Sequence[Cell], header: Sequence[str]) -> str:
    """Return a row's verdicts, which a narrow screen repeats under the row's name."""
    return "; ".join(
        cell if name == "verdict" else f"{name.removeprefix('the ')}: {cell}"
        for name, cell in zip(header[1:], row[1:], strict=True)
        if _VERDICT_HEADING.fullmatch(name) and isinstance(cell, str) and cell not in ("", BLANK)
    )


def _words(blocks: Iterable[Block]) -> Iterator[str]:
    """Yield the text whose terms may need explaining, leaving out cells with the corpus's text."""
    for block in unfolded(blocks):
        if isinstance(block, str):
            yield block
        elif isinstance(block, Chart):
            yield from (f"{panel.title} {panel.y_label}" for panel in block.panels)
        elif isinstance(block, Sheet | Listing):
            sheet = block.sheet if isinstance(block, Listing) else block
            yield from (sheet.caption, *sheet.header)
            for name, cells in zip(sheet.header, sheet.columns, strict=True):
                if name in ("model", "probe", "controls"):
                    yield from (f"{cell} {name}" for cell in set(cells))
