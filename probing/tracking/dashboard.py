"""Save the W&B dashboard: three views of a project, one for each kind of run."""

import argparse
from collections.abc import Sequence
from typing import Any

from probing.core.measures import CRITERIA, MEASURES
from probing.core.tasks import CONTROL_TASKS
from probing.errors import InputError
from probing.tracking.runs import JobType, LoggerSpec, login_problem
from probing.tracking.trackers import X_AXIS

try:
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as workspaces
except ModuleNotFoundError as error:
    error.add_note("The dashboard needs: pip install wandb-workspaces")
    raise

Sections = dict[str, list[Any]]

UNITS = ("token", "type")  # the controls that have a function of their own
TASKS = ("probing", *(f"{task}_{unit}" for unit in UNITS for task in CONTROL_TASKS))
PARAMETERS = ("lang", "unit", "layer", "layers", "width", "lr", "weight_decay", "max_steps")


def views(entity: str, project: str) -> dict[JobType, Any]:
    """Build a view for each kind of run, so that no panel mixes them. This needs no connection."""
    contents: dict[JobType, tuple[str, Sections]] = {
        "train": ("Probing: training", _training()),
        "report": ("Probing: report", _report()),
        "setting": ("Probing: settings", _settings()),
    }
    return {
        job_type: workspaces.Workspace(
            entity=entity,
            project=project,
            name=name,
            sections=[
                workspaces.Section(name=title, panels=shown, is_open=True)
                for title, shown in sections.items()
            ],
            runset_settings=workspaces.RunsetSettings(
                filters=[workspaces.Metric("JobType") == job_type]
            ),
        )
        for job_type, (name, sections) in contents.items()
    }


def _training() -> Sections:
    def curves(title: str, score: str) -> Any:
        return panels.LinePlot(title=title, x=X_AXIS, y=[f"dev/{task}/{score}" for task in TASKS])

    def bars(title: str, *metrics: str) -> Any:
        return panels.BarPlot(title=title, metrics=list(metrics))

    return {
        "The answer of each job": _tables("answer", "overview"),
        "Each job's setting with the lowest dev loss, on test": [
            bars("information (nats)", "best/information"),
            bars("accuracy", "best/test_acc"),
            bars("Fits to look at", "warning_count", "diverged", "still_improving"),
        ],
        "Beyond its controls": [
            bars(_title(name), *(f"best/{unit}/{name}" for unit in UNITS)) for name in CRITERIA
        ],
        "Dev curves": [
            curves("Mean loss (nats per word)", "loss"),
            curves("Lowest loss (nats per word)", "lowest_loss"),
            curves("Mean accuracy", "acc"),
        ],
        "All settings": _tables("criteria", "fits"),
    }


def _report() -> Sections:
    return {
        "The answer": [
            *_tables("answer", "overview"),
            panels.MediaBrowser(title="The main figure", media_keys=["main_figure"]),
        ],
        "Figures": [
            panels.MediaBrowser(media_keys=["figures"], mode="gallery", gallery_axis="step")
        ],
        "Page": [panels.MediaBrowser(title="The whole report", media_keys=["page"])],
        "Do the criteria agree?": _tables("recommendations", "correlations"),
        "All settings": _tables("criteria", "fits"),
    }


def _settings() -> Sections:
    def scatter(title: str, x: Any, y: str) -> Any:
        return panels.ScatterPlot(title=title, x=x, y=panels.SummaryMetric(y))

    column = panels.ParallelCoordinatesPlotColumn
    columns = [column(panels.Config(name), log=name == "lr") for name in PARAMETERS]
    columns += [column(panels.SummaryMetric(f"dev_{name}")) for name in ("acc", "information")]
    return {
        "At which layer? On test": [
            scatter(
                f"{MEASURES[name].title} by layer", panels.Config("layer"), MEASURES[name].column
            )
            for name in ("information", "acc", "t_acc")
        ],
        "Which probe? On dev": [
            panels.ParallelCoordinatesPlot(title="Settings and their scores", columns=columns),
            panels.ParameterImportancePlot(with_respect_to="dev_information"),
        ],
        "Do the criteria agree? On test": [
            scatter(f"{_title(y)} against {_title(x)}", panels.SummaryMetric(x), y)
            for x, y in (("f_ent", "t_acc"), ("t_ent", "t_acc"), ("f_ent", "f_acc"))
        ],
    }


def _tables(*names: str) -> list[Any]:
    return [panels.WeavePanelSummaryTable(table_name=f"tables/{name}") for name in names]


def _title(criterion: str) -> str:
    return f"{MEASURES[criterion].title} ({criterion})"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m probing.tracking.dashboard", description=__doc__)
    parser.add_argument("--entity", required=True, help="your W&B user or team")
    parser.add_argument("--project", default=LoggerSpec().project, help="default: %(default)s")
    options = parser.parse_args(arguments)
    try:
        if problem := login_problem():
            raise InputError(f"{problem}. Run `wandb login` or set WANDB_API_KEY")
        for view in views(options.entity, options.project).values():
            print(f"{view.name}: {view.save().url}")
    except Exception as error:  # wandb-workspaces passes on whatever its transport raises
        raise SystemExit(f"Error: cannot save the dashboard: {error}") from None


if __name__ == "__main__":
    main()
