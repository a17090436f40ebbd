"""What a terminal shows of an analysis: the answer, a short table, and the warnings."""

from collections.abc import Iterable
from itertools import chain, islice, zip_longest
from math import inf
from statistics import fmean

from probing.analysis import answers
from probing.analysis.measured import Measured
from probing.analysis.names import Names, recipe_name
from probing.analysis.notes import model_labelled
from probing.analysis.pairing import pair
from probing.analysis.scores import scores_of
from probing.analysis.settings import Setting
from probing.analysis.study import Analysis
from probing.analysis.text import BLANK, MARK, MARK_NOTE, Sheet, number
from probing.grouping import group_by
from probing.measures import CRITERIA, MEASURES, LossUnit, per_nat
from probing.spec import Result
from probing.tasks import TASKS

MAX_ROWS = 20
MAX_ANSWERS = 12


def summary(analysis: Analysis) -> str:
    table = summary_table(analysis.results, analysis.units)
    return "\n\n".join(
        filter(None, [table, answer_lines(analysis), warning_lines(analysis.warnings)])
    )


def answer_lines(analysis: Analysis) -> str:
    """The recommended probe of each data and encoder, and what its controls say of it."""
    names, lines = analysis.names, []
    shown = list(analysis.headline.items())[:MAX_ANSWERS]
    for (data, vectors), own in shown:
        choice = own[0].recommended
        lines += [
            f"{names.data[data]}, {names.representation[vectors]}",
            f"  {answers.finding(own[0])}",
            f"  Probe: {choice.name} (id {choice.id}), {answers.chosen_among(own)}.",
            *(f"  {line}" for each in own if (line := answers.meaning(each, names))),
        ]
    if any(MARK in line for line in lines if line.startswith("  ")):
        lines.append(MARK_NOTE)
    if len(analysis.leaders) > len(shown):
        lines.append("The other layers and encoders are in the report's recommendations.csv.")
    return "\n".join(lines)


def warning_lines(warnings: Iterable[str]) -> str:
    return "\n".join(f"Warning: {line}" for line in warnings)


def summary_table(results: Iterable[Result], units: LossUnit = "nats") -> str:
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
        "controls": [names.draw(s.draw) for s in shown],
    }
    common = [labels.pop(k)[0] for k in ("data", "representation") if len(set(labels[k])) == 1]
    cells = [_cells(setting, names, units) for setting in shown]
    columns = labels | {
        name: [row.get(name, BLANK) for row in cells]
        for name in dict.fromkeys(name for row in sorted(cells, key=len)[::-1] for name in row)
    }
    classes = any(result.summary.test.majority_accuracy is not None for result in results)
    words = any(result.fit.data.corpus != "table" for result in results)
    lines = [
        f"Test {'accuracy / ' * classes}loss in {units} per "
        f"{'word' if words else 'text'}, mean over seeds"
        + (f": {', '.join(common)}" if common else ""),
        str(Sheet(list(columns), list(zip(*columns.values(), strict=True)), len(labels))),
    ]
    if len(shown) < len(settings):
        lines.append(
            f"The best {len(shown)} of {len(settings):,} by dev loss; analyze.py gives them all."
        )
    if any(MARK in cell for row in cells for cell in row.values()):
        lines.append(MARK_NOTE)
    return "\n".join(lines + model_labelled(names))


def _dev_loss(setting: Setting) -> float:
    runs = setting.runs.get("probing", {}).values()
    return fmean([result.dev.loss for result in runs if result.dev] or [inf])


def _cells(setting: Setting, names: Names, units: LossUnit) -> dict[str, str]:
    def seeds(task: str) -> tuple[int, ...]:
        """Those that the task shares with its partners, so that the row adds up."""
        return setting.finished(*TASKS[task].partners) or setting.finished(task)

    counts = sorted({len(seeds(task)) for task in setting.runs})
    cells = {"seeds": "/".join(map(str, counts))}
    for task, runs in setting.runs.items():
        if not seeds(task):
            cells[task] = "diverged"
        elif not TASKS[task].online:
            tests = [scores_of(runs[seed], "test") for seed in seeds(task)]
            accuracy, loss = fmean(t.accuracy for t in tests), fmean(t.loss for t in tests)
            cells[task] = (
                f"{accuracy:.3f} / " * bool(tests[0].hits) + f"{loss * per_nat(units):.3f}"
            )
    member = Measured(setting)
    for name in ("information", "r2", *CRITERIA, "conditional_bits"):
        if name in member.test:
            value = number(member.test[name] * MEASURES[name].scale(units))
            cells[name] = value + MARK * member.inflated(name)
    if "compression" in member.test:
        cells["compression"] = number(member.test["compression"])
    if setting.extra and setting.baseline:
        cells["conditioned on"] = names.representation[setting.baseline]
    return cells
