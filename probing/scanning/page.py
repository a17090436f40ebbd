"""A scan's report, from the same parts as that of stored results."""

from probing.report.document import Answer, Document, Section
from probing.report.exhibits import confusion_blocks, mistakes_sheet
from probing.report.folder import PAGE, csv_files, exhibit_files
from probing.report.sections import erasure, transfer
from probing.scanning import exhibits, tables, wording
from probing.scanning.cautions import cautions
from probing.scanning.findings import Findings

WORST = 15  # examples shown
_FIGURES = "layers", "transfer", "confusion", "predictions"
_TABLES = (
    *("overview", "transfer", "baselines", "layer_by_model", "layers_ranked"),
    *("scores_by_label", "mistakes", "erasure"),
)
# All that a report may write, so that a folder can be checked before any work.
FILES = (
    *(PAGE, "layers.csv", "baselines.csv", "predictions.csv", "transfer.csv", "erasure.csv"),
    *("layers.png", "layers.pdf", "probe.safetensors"),
    *(file for name in _FIGURES for file in exhibit_files(name, figure=True).values()),
    *(file for name in _TABLES for file in exhibit_files(name, figure=False).values()),
)


def files(found: Findings) -> dict[str, bytes]:
    from probing.report.page import with_files  # slow: matplotlib and jinja2

    frames = {
        "layers": tables.layers(found),
        "baselines": tables.baselines(found),
        "predictions": tables.predictions(found),
        "transfer": tables.transfer(found),
        "erasure": tables.erasure(found),
    }
    beside = csv_files({name: frame for name, frame in frames.items() if len(frame)})
    written = with_files(document(found), beside | {"probe.safetensors": found.probe.as_bytes()})
    return written | {
        f"layers.{kind}": written[f"figures/layers.{kind}"] for kind in ("png", "pdf")
    }


def document(found: Findings) -> Document:
    verdict, *findings, design = wording.sentences(found)
    table, chart = exhibits.overview(found), exhibits.main_chart(found)
    answer = Answer(verdict, findings, table, chart, cautions(found), design)
    errors = confusion_blocks(tables.confusion(found), "The best probe", "")
    worst = mistakes_sheet(tables.mistakes(found, WORST), "nats", "The best probe", "mistakes")
    errors += [exhibits.predictions_chart(found), worst]
    sections = [
        Section("Erasure", erasure.QUESTION, erasure.INTRO, [exhibits.erasure(found)]),
        Section("Transfer", transfer.QUESTION, "", exhibits.transfer(found)),
        Section("Baselines", "Beyond what?", "", [exhibits.baselines(found)]),
        Section(
            "Layers", "At which layer?", "", exhibits.layers(found) if found.layers[1:] else []
        ),
        Section("Errors", "What does it get wrong?", "", errors),
        Section("Methods", "How was it measured?", "", [wording.method(found)]),
    ]
    return Document(answer, sections)
