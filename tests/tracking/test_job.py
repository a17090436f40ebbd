from pathlib import Path

import pytest
import wandb

from probing.tracking.runs import LoggerSpec
from probing.tracking.trackers import track_job
from tests.analysis.simulate import recipe, result, scores, triple
from tests.tracking.offline import read_runs

RESULTS = triple(recipe(), (0.9, 0.3))
DEV = {each.fit: each.dev for each in RESULTS}
CONFIG = {"probe": {"_target_": "probing.MLP", "layers": 1}, "seed": [1, 2]}


def job(spec, folder, name="0"):
    return track_job(spec, config=CONFIG, group="sweep", name=name, folder=folder)


def broken(*_, **__):
    raise wandb.errors.CommError("connection lost")


def test_two_jobs_give_two_finished_runs(offline, tmp_path, caplog):
    for name in "01":
        with job(offline, tmp_path, name) as tracker:
            tracker.watch(10, DEV)
            tracker.watch(20, DEV)
            tracker.finish(RESULTS)
    runs = read_runs(tmp_path)
    assert [run.info.display_name for run in runs] == ["0", "1"]
    assert len({run.info.run_id for run in runs}) == 2
    for run in runs:
        assert (run.info.entity, run.info.project, run.info.run_group) == ("lab", "probes", "sweep")
        assert run.config == CONFIG
        assert run.exit_codes == [0]
        assert [row["job_step"] for row in run.history if "dev/probing/loss" in row] == [10, 20]
        assert [(m.glob_name, m.step_metric) for m in run.of("metric")] == [("dev/*", "job_step")]
        assert {row["key"] for row in run.table("fits")} == {each.fit.key for each in RESULTS}
    assert "WARNING" not in caplog.text


def test_the_summary_is_of_the_setting_that_is_best_on_dev(offline, tmp_path):
    chosen = triple(recipe(lr=0.1), (0.8, 0.4), task=(0.7, 0.9), unit="type")
    chosen += triple(recipe(lr=0.1), (0.8, 0.4))
    best_on_test = result(recipe(lr=0.2), test=scores(0.99, 0.1), dev=scores(0.7, 0.5))
    diverged = result(recipe(lr=9), None, stop="diverged")
    with job(offline, tmp_path) as tracker:
        tracker.finish([best_on_test, diverged, *chosen])
    (run,) = read_runs(tmp_path)
    expected = {"fits": 12, "diverged": 1, "best/lr": 0.1, "best/test_acc": 0.8}
    expected |= {"best/token/t_acc": 0.55, "best/type/t_acc": 0.1, "best/token/f_ent": 0.8}
    assert {key: run.summary[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    "results",
    [[], [result(recipe(), None, stop="diverged")], [RESULTS[0]], [RESULTS[1]]],
    ids=["cut short", "diverged", "no controls", "a control alone"],
)
def test_a_job_with_no_criteria_still_logs_its_fits(results, offline, tmp_path, caplog):
    with job(offline, tmp_path) as tracker:
        tracker.finish(results)
    (run,) = read_runs(tmp_path)
    assert run.summary["fits"] == len(run.table("fits")) == len(results)
    assert not [key for key in run.summary if key.endswith("t_ent")]
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize("ending", [RuntimeError, KeyboardInterrupt, SystemExit])
def test_a_failing_job_ends_its_run_as_failed(ending, offline, tmp_path):
    with pytest.raises(ending), job(offline, tmp_path):
        raise ending
    assert [run.exit_codes for run in read_runs(tmp_path)] == [[1]]


@pytest.mark.parametrize(
    ("call", "action"),
    [
        ("wandb.init", "start a run"),
        ("wandb.Run.define_metric", "set the curves' axis"),
        ("wandb.Run.log", "log the dev curves"),
        ("wandb.Run.log_artifact", "log the table fits"),
        ("wandb.Run.finish", "finish a run"),
    ],
)
def test_a_failure_of_wandb_is_one_warning(call, action, offline, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(call, broken)
    with job(offline, tmp_path) as tracker:
        tracker.watch(10, DEV)
        tracker.watch(20, DEV)
        tracker.finish(RESULTS)
    assert caplog.text.count(f"W&B could not {action} (CommError('connection lost'))") == 1


def test_a_run_that_cannot_connect_is_kept_offline(tmp_path, monkeypatch, caplog):
    init = wandb.init
    monkeypatch.setattr(wandb, "init", lambda **given: init(**given) if given["mode"] else broken())
    with job(LoggerSpec(kind="wandb"), tmp_path) as tracker:
        tracker.finish(RESULTS)
    assert [len(run.table("fits")) for run in read_runs(tmp_path)] == [len(RESULTS)]
    assert "wandb sync" in caplog.text


def test_warnings_stand_beside_the_numbers(offline, tmp_path):
    with job(offline, tmp_path) as tracker:
        tracker.finish(triple(recipe(), (0.8, 0.5)))
    (run,) = read_runs(tmp_path)
    assert run.summary["warning_count"] == 1
    assert "does not beat the form lookup" in run.summary["warnings"]
    assert run.summary["best/information"] == pytest.approx(0.713, abs=1e-3)


def test_a_relative_folder_follows_the_working_directory(offline, tmp_path, monkeypatch):
    places = [tmp_path / name for name in ("first", "second")]
    for place in places:
        place.mkdir()
        monkeypatch.chdir(place)
        with job(offline, Path("outputs"), place.name) as tracker:
            tracker.finish(RESULTS)
    for place in places:
        (run,) = read_runs(place / "outputs")
        assert run.info.display_name == place.name
        assert len(run.table("fits")) == len(RESULTS)
