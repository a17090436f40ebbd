"""A scan's report: one offline page, and the files beside it."""

from base64 import b64encode
from collections.abc import Sequence

import pandas as pd

from probing.analysis.intervals import Estimate
from probing.analysis.report import sheets
from probing.analysis.report.export import to_csv
from probing.analysis.report.folder import PAGE
from probing.analysis.report.page import template
from probing.analysis.text import BLANK, Sheet, number, with_interval
from probing.measures import MEASURES
from probing.scanning import figure, tables, wording
from probing.scanning.cautions import cautions
from probing.scanning.findings import Findings

WORST = 15  # examples shown
FILES = (
    *(PAGE, "layers.csv", "baselines.csv", "predictions.csv", "transfer.csv"),
    *("layers.png", "layers.pdf", "probe.safetensors"),
)


def files(found: Findings) -> dict[str, bytes]:
    drawn = figure.draw(found)
    frames = {
        "layers": tables.layers(found),
        "baselines": tables.baselines(found),
        "predictions": tables.predictions(found),
        "transfer": tables.transfer(found),
    }
    written = {
        f"{name}.csv": to_csv(frame).encode() for name, frame in frames.items() if len(frame)
    }
    written |= {f"layers.{kind}": drawn.as_bytes(kind) for kind in ("png", "pdf")}
    written["probe.safetensors"] = found.probe.as_bytes()
    return written | {PAGE: render(found, written["layers.png"], list(written)).encode()}


def render(found: Findings, png: bytes, beside: Sequence[str] = (), *, whole: bool = True) -> str:
    """Not `whole`, it is a fragment for a notebook, which brings its own styles."""
    layers, baselines = tables.layers(found), tables.baselines(found)
    layers["verdict"] = [
        "best" if best else "clearly worse" if worse else "not clearly worse"
        for best, worse in zip(layers["best"], layers["clearly_worse"], strict=True)
    ]
    main = ("information", "acc", "balanced_acc", "auroc", "r2", "mae")
    further = ("acc", "auroc", "recall_at_1pct_fpr", "r2", "correlation", "information")
    sections = {
        "Transfer": _sheet(tables.transfer(found), ["set", "verdict", "rows"], further),
        "Baselines": _sheet(baselines, ["baseline"], (*main, "difference")),
        "Layers": _sheet(layers, [n for n in ("model", "layer", "verdict") if n in layers], main),
        "The examples with the highest loss": _worst(tables.predictions(found)),
        "Confusion matrix": sheets.confusion(tables.confusion(found), ""),
    }
    return template("scan.html" if whole else "scan_answer.html").render(
        sentences=wording.sentences(found),
        warnings=cautions(found),
        png=b64encode(png).decode(),
        caption=figure.CAPTION,
        sections={title: sheet for title, sheet in sections.items() if sheet.rows},
        method=wording.method(found),
        files=beside,
    )


def _sheet(table: pd.DataFrame, labels: Sequence[str], measures: Sequence[str]) -> Sheet:
    shown = [name for name in measures if name in table]
    titles = {"difference": "the best layer's lead in information"}
    header = [titles.get(name) or MEASURES[name].heading("nats") for name in shown]
    rows = [
        [BLANK if row[name] is None else str(row[name]) for name in labels]
        + [with_interval(Estimate(row[n], row[f"{n}_low"], row[f"{n}_high"])) for n in shown]
        for row in table.to_dict("records")
    ]
    return Sheet([*labels, *header], rows, len(labels))


def _worst(predictions: pd.DataFrame) -> Sheet:
    names = [str(n) for n in predictions if n != "fold" and not str(n).startswith("p_")]
    worst = predictions.sort_values("loss", ascending=False).head(WORST)[names]

    def cell(value: object) -> str:
        text = number(value) if isinstance(value, float) else str(value)
        return text if len(text) <= 300 else f"{text[:300]}..."

    rows = [[cell(value) for value in row] for row in worst.itertuples(index=False)]
    return Sheet(names, rows, len(names) - 1)
