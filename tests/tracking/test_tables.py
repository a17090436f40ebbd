import json
import os
from math import inf, nan

import pandas as pd
import pytest
import wandb

from probing.tracking.runs import open_run
from probing.tracking.trackers import log_tables
from tests.tracking.offline import read_runs


@pytest.fixture
def logged(offline, tmp_path):
    def log(frame):
        with open_run(offline, tmp_path, job_type="report", group="g", name="n", config={}) as run:
            log_tables(run, {"it": frame}, tmp_path)
        return read_runs(tmp_path)[0]

    return log


def test_no_row_is_lost_past_ten_thousand(logged):
    run = logged(pd.DataFrame({"n": range(23_760)}))
    assert [row["n"] for row in run.table("it")] == list(range(23_760))
    assert wandb.Table.MAX_ROWS == 10_000


def test_rows_past_the_limit_of_an_artifact_go_on_in_further_tables(logged, monkeypatch):
    monkeypatch.setattr(wandb.Table, "MAX_ARTIFACT_ROWS", 2)
    run = logged(pd.DataFrame({"n": range(5)}))
    parts = [[row["n"] for row in run.table(name)] for name in ("it", "it_2", "it_3")]
    assert parts == [[0, 1], [2, 3], [4]]


def test_cells_and_types_are_those_that_wandb_would_find_row_by_row(logged):
    frame = pd.DataFrame(
        {
            "label": [None, "<script>", "=1+1"],
            "layer": pd.array([None, 1, 2], dtype="Int64"),
            "steps": [nan, inf, 1.5],
            "flag": [True, False, True],
        }
    )
    rows = [[None, None, None, True], ["<script>", 1, None, False], ["=1+1", 2, 1.5, True]]
    ours = json.loads(logged(frame).staged["tables/it.table.json"].read_text())
    theirs = wandb.Table(columns=list(frame), data=rows).to_json(wandb.Artifact("a", "table"))
    assert ours["data"] == rows
    assert ours["column_types"] == theirs["column_types"]


@pytest.mark.parametrize("chosen", [None, "elsewhere"])
def test_files_wait_for_upload_beside_the_runs_by_default(chosen, logged, tmp_path, monkeypatch):
    if chosen:
        monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / chosen))
    before = os.environ.get("WANDB_DATA_DIR")
    (staged,) = logged(pd.DataFrame({"n": [1]})).staged.values()
    assert staged.is_relative_to(tmp_path / (chosen or "wandb"))
    assert os.environ.get("WANDB_DATA_DIR") == before
