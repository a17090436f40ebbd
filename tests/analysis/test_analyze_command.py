import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from probing.findings import analyse
from probing.store import Store, record_request
from tests.analysis.simulate import ENGLISH, recipe, triple

SCRIPT = Path(__file__).resolve().parents[2] / "analyze.py"
SETTING = "lang target encoder layer unit layers width lr weight_decay max_steps"
COLUMNS = {
    "fits": f"key {SETTING} task seed steps dev_loss dev_acc test_loss test_acc test_words",
    "criteria": f"{SETTING} seeds t_acc t_ent f_acc f_ent",
    "correlations": "lang unit x y rho n",
}


def analyze(folder, *overrides):
    command = [sys.executable, "-X", "importtime", SCRIPT, *overrides]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    lines = done.stderr.splitlines()
    done.imports = {line.split("|")[-1].strip() for line in lines if line.startswith("import time")}
    done.errors = [line for line in lines if not line.startswith("import time")]
    return done


def test_the_command_prints_the_answer_and_leaves_only_the_report(tmp_path):
    data = replace(ENGLISH, labeller="a tagger")
    results = triple(recipe(data=data), (0.9, 0.3))
    results += triple(recipe(data=data), (0.9, 0.3), (0.5, 1.4), unit="type")
    Store(tmp_path / "outputs").write(results)
    token, word_type = analyse(results).criteria.id
    done = analyze(tmp_path, "units=bits", "paths.cache=unused", f"compare=[{token},{word_type}]")
    assert (done.returncode, done.errors) == (0, [])
    assert done.stdout.startswith("The part-of-speech labels are decodable from mBERT.")
    for words in ("accuracy is 0.900 [", "model-labelled by a tagger", "0.2500 [0.2"):
        assert words in done.stdout
    assert "Table 1" not in done.stdout  # of one setting, there is nothing to correlate
    assert "pandas" in done.imports
    assert not done.imports & {"torch", "wandb", "pytorch_lightning"}
    assert [path.name for path in tmp_path.iterdir()] == ["outputs"]
    assert {path.name for path in (tmp_path / "outputs").iterdir()} == {"results", "report"}
    for name, columns in COLUMNS.items():
        assert set(columns.split()) <= set(pd.read_csv(tmp_path / f"outputs/report/{name}.csv"))


def test_a_sweep_limits_the_report_to_what_it_asked_for(tmp_path):
    old, new = triple(recipe(width=10), (0.8, 0.4)), triple(recipe(width=20), (0.9, 0.3))
    Store(tmp_path).write(old + new[:-1])
    record_request(tmp_path / "sweeps/1", [r.fit.key for r in old])
    record_request(tmp_path / "sweeps/2", [r.fit.key for r in new])
    done = analyze(tmp_path, "paths.root=.", "sweep=latest")
    assert set(pd.read_csv(tmp_path / "report/fits.csv").width) == {20}
    assert "lacks control_function for seed 2" in done.stdout
    assert "Read 5 of the 6 fits" in (tmp_path / "report/index.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("override", "cause"),
    [("paths.root=empty", "no results in empty"), ("units=bytes", "bytes"), ("sweep=gone", "gone")],
)
def test_bad_input_gets_one_line(tmp_path, override, cause):
    Store(tmp_path / "outputs").write(triple(recipe(), (0.9, 0.3)))
    done = analyze(tmp_path, override)
    (message,) = done.errors
    assert done.returncode == 1
    assert cause in message
    assert [path.name for path in tmp_path.glob("*/*")] == ["results"]


def test_help_needs_no_heavy_import(tmp_path):
    done = analyze(tmp_path, "--help")
    assert "sweep=latest" in done.stdout
    assert not done.imports & {"pandas", "scipy", "matplotlib"}


def test_a_sweep_that_lacks_results_is_incomplete_and_the_report_may_go_elsewhere(tmp_path):
    done, lost = triple(recipe(width=10), (0.8, 0.4)), triple(recipe(width=20), (0.9, 0.3))
    Store(root := tmp_path / "theirs").write(done)
    record_request(root / "sweeps/1", [each.fit.key for each in done + lost])
    record_request(root / "sweeps/2", [each.fit.key for each in done])
    before = sorted(root.rglob("*"))
    printed = analyze(tmp_path, "paths.root=theirs", "paths.report=mine").stdout
    assert printed.startswith("Incomplete sweep")
    assert "6 of 12 in sweeps/1" in printed
    assert "Incomplete sweep" in (tmp_path / "mine/index.html").read_text(encoding="utf-8")
    assert sorted(root.rglob("*")) == before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_ctrl_c_gets_one_line(tmp_path):
    """A pipe in place of a result file holds the command until the signal has been sent."""
    (results := tmp_path / "outputs/results").mkdir(parents=True)
    os.mkfifo(results / "waits.jsonl")
    running = subprocess.Popen(
        [sys.executable, SCRIPT],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with (results / "waits.jsonl").open("w"):
        running.send_signal(signal.SIGINT)
    assert running.communicate()[1].strip() == "Interrupted. The results are as they were."
    assert running.returncode == 130
