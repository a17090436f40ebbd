import re

import pytest
import tqdm.std
from hydra import compose, initialize_config_dir

from probing.cli.entry import CONFIG_PATH
from probing.cli.job import check_job
from probing.cli.plan import plan
from probing.cli.sweep_progress import SweepProgress
from probing.engine import estimate
from probing.engine.execute import execute, representations
from probing.progress import progress_bar
from probing.store import Store
from tests.cli.commands import QUICK


def test_the_time_left_follows_the_steps_and_leaves_out_the_first_extraction(tiny, tmp_path):
    def planned(steps):
        overrides = [*tiny, f"paths.root={tmp_path}", f"paths.cache={tmp_path / 'cache'}"]
        with initialize_config_dir(CONFIG_PATH, version_base="1.3"):
            config = compose("train", [*overrides, "seed=1", f"stopping.max_steps={steps}"])
        return plan(check_job(config))

    short, long = planned(10), planned(30)
    progress = SweepProgress([short, long], now=0)
    assert progress.news(1000) is None
    short.source.load(representations(short.fits), "cpu")
    assert progress.news(1030) is None
    execute(short)
    assert progress.news(1060) == "Sweep: 3 of 6 fits trained, about 0:03:00 left"
    assert progress.news(1070) is None
    execute(long)
    assert progress.news(1240) is None


def test_a_sweep_says_up_front_how_long_its_training_takes(run, tiny, monkeypatch, capsys):
    def minutes(*overrides):
        run("-m", *tiny, *overrides, "dry_run=true")
        found = re.search(r"Training the MLPs: roughly (\d+) minutes", capsys.readouterr().out)
        return found and int(found[1])

    assert minutes("seed=1") is None
    monkeypatch.setattr(estimate, "_BRIEF", 0)
    monkeypatch.setattr(estimate, "_operations_a_second", lambda: 1e5)
    assert minutes("seed=1,2,3") == pytest.approx(3 * minutes("seed=1"), abs=2)


def test_a_long_sweep_tells_of_each_tenth_or_after_ten_minutes(tmp_path, monkeypatch):
    seeds = f"seed={list(range(40))}"
    with initialize_config_dir(CONFIG_PATH, version_base="1.3"):
        config = compose("train", [*QUICK, "task=probing", seeds, f"paths.root={tmp_path}"])
    planned, stored = plan(check_job(config)), {}
    progress = SweepProgress([planned], now=0)
    monkeypatch.setattr(Store, "read", lambda _: stored)

    def told(done, now):
        stored.update(dict.fromkeys(fit.key for fit in planned.fits[:done]))
        return bool(progress.news(now))

    assert [done for done in range(1, 10) if told(done, done)] == [4, 8]
    assert told(9, 700) and not told(9, 1400)


def test_a_log_gets_a_plain_line_now_and_then_in_place_of_a_bar(monkeypatch, capsys):
    import ipykernel  # noqa: F401  (as a script that drives notebooks does, without being one)

    now = [0.0]
    monkeypatch.setattr(tqdm.std, "time", lambda: now[0])
    with progress_bar("Reading a\x1bb", 100, "text") as bar:
        for _ in range(100):
            now[0] += 10
            bar.update()
    first, *rest = capsys.readouterr().err.split("\n")
    assert "minutes to go" in first
    assert rest == [*(rf"Reading a\x1bb: {share}% done" for share in (30, 60, 90)), ""]


def test_a_notebook_gets_a_bar(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    code = """
import tqdm.std
from probing.progress import progress_bar
now = 0
tqdm.std.time = lambda: now
with progress_bar("Reading", 4, "text") as bar:
    now = 2
    bar.update()
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    assert "\rReading:  25%|" in "".join(output.text for output in notebook.cells[0].outputs)
