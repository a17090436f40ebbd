import re

import pytest
from PIL import Image
from wandb_workspaces.reports.v2 import Config, SummaryMetric
from wandb_workspaces.workspaces import Workspace

from probing.findings import analyse
from probing.report.catalogue import all_tables
from probing.report.folder import Report
from probing.tracking import dashboard
from probing.tracking.runs import LoggerSpec
from probing.tracking.trackers import track_job, track_report
from tests.analysis.simulate import recipe, simulate
from tests.tracking.offline import read_runs

# Where each kind of panel names what it shows. A kind that is not here fails the test.
NAMED = {
    "LinePlot": lambda panel: [panel.x, *panel.y],
    "BarPlot": lambda panel: panel.metrics,
    "ScatterPlot": lambda panel: [panel.x, panel.y],
    "ParallelCoordinatesPlot": lambda panel: [column.metric for column in panel.columns],
    "ParameterImportancePlot": lambda panel: [panel.with_respect_to],
    "MediaBrowser": lambda panel: panel.media_keys,
    "WeavePanelSummaryTable": lambda panel: [panel.table_name],
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, spec = tmp_path_factory.mktemp("runs"), LoggerSpec(kind="wandb", settings=True)
    results = simulate([recipe()], units=("token", "type"))
    with track_job(spec, config={}, group="sweep", name="0", folder=root) as tracker:
        tracker.watch(10, {each.fit: each.dev for each in results})
        tracker.finish(results)
    analysis, page, figure = analyse(results), root / "index.html", root / "figure.png"
    page.write_text("<p>")
    Image.new("L", (2, 2)).save(figure)
    track_report(spec, analysis, Report(page, all_tables(analysis), {"a": figure}), folder=root)
    return root


@pytest.mark.parametrize("job_type", ["train", "report", "setting"])
def test_all_that_a_view_names_is_logged_by_the_runs_that_it_shows(job_type, root):
    view = dashboard.views("lab", "probes")[job_type]
    (shown,) = view._to_model().spec.section.run_sets[0].filters["filters"]
    assert shown["key"] == {"section": "run", "name": "jobType"}
    runs = read_runs(root, shown["value"])
    panels = [panel for section in view.sections for panel in section.panels]
    names = [name for panel in panels for name in NAMED[type(panel).__name__](panel)]
    assert runs and names
    for run in runs:
        logged = [*map(Config, run.config), *map(SummaryMetric, run.summary), *run.summary]
        assert [name for name in names if name not in logged] == []


def test_the_command_saves_every_view(monkeypatch, capsys):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setattr(Workspace, "save", lambda view: view)
    monkeypatch.setattr(Workspace, "url", property(lambda view: f"{view.entity}/{view.project}"))
    dashboard.main(["--entity", "lab"])
    saved = re.findall(r"Probing: (\w+): lab/probe-select", capsys.readouterr().out)
    assert saved == ["training", "report", "settings"]


def test_the_command_asks_for_a_login_before_it_connects(monkeypatch):
    monkeypatch.setattr(Workspace, "save", lambda _: pytest.fail("tried to connect"))
    with pytest.raises(SystemExit, match=r"no login.*wandb login"):
        dashboard.main(["--entity", "lab"])
