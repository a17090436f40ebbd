from dataclasses import replace

import pytest
import wandb
from PIL import Image

from probing.findings import analyse
from probing.report.catalogue import all_tables
from probing.report.folder import Report, write_report
from probing.tracking.runs import LoggerSpec
from probing.tracking.trackers import track_report
from tests.analysis.simulate import ENGLISH, recipe, simulate
from tests.tracking.offline import read_runs

WITH_SETTINGS = LoggerSpec(kind="wandb", settings=True)


@pytest.fixture(scope="module")
def analysis():
    return analyse(simulate([recipe(), recipe(lr=1e-4, max_steps=None)]), units="bits")


@pytest.fixture
def report(analysis, tmp_path):
    figures = {f"figure_{number}": tmp_path / f"{number}.png" for number in range(3)}
    for number, path in enumerate(figures.values()):
        Image.new("L", (2, 2 + number)).save(path)
    (tmp_path / "index.html").write_text("<pre>é\n  ρ</pre>", encoding="utf-8")  # noqa: RUF001
    return Report(tmp_path / "index.html", all_tables(analysis), figures)


def test_one_run_holds_every_table_and_figure(offline, analysis, report, tmp_path, caplog):
    track_report(offline, analysis, report, folder=tmp_path)
    (run,) = read_runs(tmp_path)
    assert run.exit_codes == [0]
    for name, table in report.tables.items():
        assert [list(row) for row in run.table(name)] == [list(table)] * len(table)
    shown = [row["figures"] for row in run.history if "figures" in row]
    assert [image["caption"] for image in shown] == list(report.figures)
    assert "WARNING" not in caplog.text
    page = run.folder / "files" / run.summary["page"]["path"]
    assert page.read_bytes() == report.page.read_bytes()


def test_each_setting_gets_a_light_run_with_a_flat_config(analysis, report, tmp_path):
    track_report(WITH_SETTINGS, analysis, report, folder=tmp_path)
    runs, criteria = read_runs(tmp_path, "setting"), analysis.criteria.set_index("id")
    assert [run.info.display_name for run in runs] == sorted(criteria.index)
    assert len({run.info.run_group for run in read_runs(tmp_path)}) == 1
    assert {run.config["max_steps"] for run in runs} == {24_000, None}
    for run in runs:
        row = criteria.loc[run.info.display_name]
        assert (run.config["lr"], run.config["loss_unit"]) == (row.lr, "bits")
        assert not [k for k, v in run.config.items() if "." in k or isinstance(v, dict | list)]
        for name in ("t_acc", "f_ent", "f_ent_low", "dev_f_ent", "test_loss"):
            assert run.summary[name] == row[name]
        assert not run.config.keys() & run.summary.keys()
        assert (run.exit_codes, run.staged) == ([0], {})


def test_a_lost_connection_is_waited_for_once(analysis, report, tmp_path, monkeypatch):
    init, modes = wandb.init, []

    def offline_only(**given):
        modes.append(given["mode"])
        if not given["mode"]:
            raise wandb.errors.CommError("timed out")
        return init(**given)

    monkeypatch.setattr(wandb, "init", offline_only)
    track_report(WITH_SETTINGS, analysis, report, folder=tmp_path)
    assert modes == [None, "offline", "offline", "offline"]


def test_a_failure_is_a_warning_and_the_tables_stay(offline, analysis, report, tmp_path, caplog):
    report.page.unlink()
    track_report(offline, analysis, report, folder=tmp_path)
    assert "W&B could not log the report" in caplog.text
    assert len(read_runs(tmp_path)[0].table("fits")) == len(analysis.results)


def test_the_answer_comes_with_the_run_and_users_text_arrives_as_it_is(offline, tmp_path, caplog):
    name = "=1+1 <img src=x> $a$ a.b/c \x1b[2J\r\x00 తె"
    analysis = analyse(simulate([recipe(data=replace(ENGLISH, lang=name))], seeds=[1]))
    report = write_report(analysis, tmp_path / "report")
    track_report(WITH_SETTINGS, analysis, report, folder=tmp_path)
    (run,), (setting,) = read_runs(tmp_path, "report"), read_runs(tmp_path, "setting")
    assert "W&B could not" not in caplog.text
    assert run.summary["answer"].startswith("The part-of-speech labels are decodable from mBERT.")
    assert name in run.table("answer")[1]["answer"]
    assert run.table("overview")[0]["accuracy"] == analysis.criteria.test_acc.item()
    assert run.table("criteria")[0]["lang"] == setting.config["lang"] == name
    assert setting.config["site"] == "residual"
    assert run.summary["main_figure"]["caption"] == "overview"
    assert "<img src=x>" not in (run.folder / "files" / run.summary["page"]["path"]).read_text()
