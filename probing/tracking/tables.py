"""DataFrames as W&B tables, with every row."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from probing.tracking.runs import tolerated

if TYPE_CHECKING:
    import pandas as pd
    from wandb import Run, Table

    from probing.findings import Findings


def plain(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Return the frame in Python's types, with None for missing or infinite numbers, for JSON."""
    return frame.astype(object).where(frame.notna() & ~frame.isin([inf, -inf]), None)


def log_tables(run: "Run", frames: Mapping[str, "pd.DataFrame"], folder: Path) -> None:
    """Log each frame as `tables/<name>`. Rows past W&B's limit go to `tables/<name>_2`, etc."""
    import wandb

    most = wandb.Table.MAX_ARTIFACT_ROWS
    for name, frame in frames.items():
        with tolerated(f"log the table {name}"), _whole_and_under(folder):
            for part, start in enumerate(range(0, max(len(frame), 1), most), 1):
                key = f"tables/{name}" if part == 1 else f"tables/{name}_{part}"
                run.log({key: _table(frame.iloc[start : start + most])})


def log_answer(run: "Run", findings: "Findings", folder: Path) -> None:
    """Log the report's first screen. Its sentences are also a table, as no panel shows a string."""
    import pandas as pd

    from probing.report import answers
    from probing.report.catalogue import overview_table

    sentences = list(filter(None, [answers.flag(findings), *answers.sentences(findings)]))
    run.summary.update({"answer": " ".join(sentences)})
    log_warnings(run, findings.warnings)
    said = pd.DataFrame({"answer": [*sentences, *(f"Warning: {w}" for w in findings.warnings)]})
    log_tables(run, {"answer": said, "overview": overview_table(findings)}, folder)


def log_warnings(run: "Run", warnings: Sequence[str]) -> None:
    """Log the warnings in the run's summary, beside the numbers that they are about."""
    run.summary.update({"warning_count": len(warnings), "warnings": "\n".join(warnings)})


def _table(frame: "pd.DataFrame") -> "Table":
    import wandb

    rows = plain(frame).to_numpy().tolist()
    # W&B infers a type from each cell in turn, which is most of its time. One a column will do.
    sample = [
        next((v for v in column if v is not None), None) for column in zip(*rows, strict=True)
    ]
    table = wandb.Table(columns=list(frame.columns), data=[sample] if rows else [])
    table.data = rows
    return table


@contextmanager
def _whole_and_under(folder: Path) -> Iterator[None]:
    """Override two process-wide defaults, while a table is logged.

    A table is saved twice. The run's copy is silently cut at 10,000 rows. The artifact's copy
    waits for its upload in the home folder, which a cluster's nodes may not share or keep.
    """
    import wandb

    rows, chosen = wandb.Table.MAX_ROWS, "WANDB_DATA_DIR" in os.environ
    wandb.Table.MAX_ROWS = wandb.Table.MAX_ARTIFACT_ROWS
    os.environ.setdefault("WANDB_DATA_DIR", str(folder / "wandb"))
    try:
        yield
    finally:
        wandb.Table.MAX_ROWS = rows
        if not chosen:
            del os.environ["WANDB_DATA_DIR"]
