"""The short table at the end of a training run."""

from collections.abc import Iterable
from itertools import chain, islice, zip_longest
from math import inf
from statistics import fmean

from probing.analysis.measures import CRITERIA, Measured, Units, per_nat, scale, scores_of
from probing.analysis.names import Names, recipe_name
from probing.analysis.notes import model_labelled
from probing.analysis.settings import CONDITIONAL, TRIPLE, Setting, group_by, pair
from probing.analysis.text import BLANK, Sheet, count, number
from probing.spec import Result, Task

MAX_ROWS = 20


def summary_table(results: Iterable[Result], units: Units = "nats") -> str:
    """Test scores by task, and the criteria where complete, for at most 20 settings."""
    results = list(results)
    settings = pair(results)
    if not settings:
        return "No results."
    names = Names(results)
    # Each group in turn gives its best remaining setting, so that all get a share of the rows.
    ranked = [sorted(group, key=_dev_loss) for group in group_by(settings, names.group).values()]
    turns = (sorted(filter(None, turn), key=_dev_loss) for turn in zip_longest(*ranked))
    kept = set(islice(chain.from_iterable(turns), MAX_ROWS))
    shown = [setting for setting in settings if setting in kept]

    labels = {
        "data": [names.data[s.fit.data] for s in shown],
        "representation": [names.representation[s.fit.representation] for s in shown],
        "probe": [recipe_name(s.fit) for s in shown],
        "controls": [names.draw(s.unit, s.task_seed) for s in shown],
    }
    common = [labels.pop(k)[0] for k in ("data", "representation") if len(set(labels[k])) == 1]
    cells = [_cells(setting, names, units) for setting in shown]
    columns = labels | {
        name: [row.get(name, BLANK) for row in cells]
        for name in dict.fromkeys(name for row in sorted(cells, key=len)[::-1] for name in row)
    }
    lines = [
        f"Test accuracy / loss in {units} per word, mean over seeds"
        + (f": {', '.join(common)}" if common else ""),
        str(Sheet(list(columns), list(zip(*columns.values(), strict=True)), len(labels))),
    ]
    if len(shown) < len(settings):
        lines.append(
            f"The best {len(shown)} of {len(settings):,} by dev loss; analyze.py gives them all."
        )
    if diverged := sum(result.stop == "diverged" for result in results):
        lines.append(f"{count(diverged, 'fit')} diverged and gave no scores.")
    return "\n".join(lines + model_labelled(names))


def _dev_loss(setting: Setting) -> float:
    runs = setting.runs.get("probing", {}).values()
    return fmean([result.dev.loss for result in runs if result.dev] or [inf])


def _cells(setting: Setting, names: Names, units: Units) -> dict[str, str]:
    def seeds(task: Task) -> tuple[int, ...]:
        """Those that the task shares with its partners, so that the row adds up."""
        partners = next((tasks for tasks in (TRIPLE, CONDITIONAL) if task in tasks), (task,))
        return setting.finished(*partners) or setting.finished(task)

    counts = sorted({len(seeds(task)) for task in setting.runs})
    cells = {"seeds": "/".join(map(str, counts))}
    for task, runs in setting.runs.items():
        if not seeds(task):
            cells[task] = "diverged"
        elif task != "codelength":
            tests = [scores_of(runs[seed], "test") for seed in seeds(task)]
            accuracy, loss = fmean(t.accuracy for t in tests), fmean(t.loss for t in tests)
            cells[task] = f"{accuracy:.3f} / {loss * per_nat(units):.3f}"
    values = Measured(setting).test
    for name in (*CRITERIA, "compression", "conditional_bits"):
        if name in values:
            cells[name] = number(values[name] * scale(name, units))
    if setting.extra and setting.baseline:
        cells["conditioned on"] = names.representation[setting.baseline]
    return cells
