"""What a terminal shows of an analysis: the answer, a short table, and the warnings."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice, zip_longest
from statistics import fmean

from probing.core.measures import CRITERIA, MEASURES, LossUnit, per_nat
from probing.core.spec import Result
from probing.core.tasks import TASKS
from probing.findings.findings import Findings
from probing.findings.measured import Measured
from probing.findings.names import Names, recipe_name
from probing.findings.pairing import pair
from probing.findings.scores import scores_of
from probing.findings.settings import Setting
from probing.findings.standings import main_score
from probing.findings.text import BLANK, lines
from probing.grouping import group_by
from probing.printable import visible
from probing.report import answers, usage
from probing.report.notes import model_labelled
from probing.report.overview import overview
from probing.report.sheet import INFLATED, Cell, Sheet, Value

MAX_ROWS = 20


def summary(findings: Findings) -> str:
    """After training: the answer, the settings behind it, and the warnings."""
    parts = [answer(findings)]
    for profile in findings.profiles:
        table = usage.sheet(profile, findings.names, findings.units)
        parts.append(f"{lines([table.caption])}\n{table}")
    parts += [] if findings.profiles else [_settings(findings.results, findings.units)]
    return "\n\n".join(filter(None, [*parts, warning_lines(findings.warnings)]))


def answer(findings: Findings) -> str:
    sentences, table = [answers.flag(findings), *answers.sentences(findings)], overview(findings)
    labelled = lines([model_labelled(findings.names)])
    shown = f"\n{lines([table.caption])}\n{table}" * bool(table.rows)
    return "\n".join(filter(None, [lines(sentences), shown, labelled]))


def warning_lines(warnings: Sequence[str]) -> str:
    """Several are numbered, as the answer's table refers to them."""
    several = len(warnings) > 1
    return lines(f"Warning{f' {at}' * several}: {line}" for at, line in enumerate(warnings, 1))


def summary_table(results: Iterable[Result], units: LossUnit = "nats") -> str:
    """Test scores by task, and the criteria where complete, for at most 20 settings."""
    results = [result for result in results if not result.ablated]
    labelled = lines([model_labelled(Names(results))])
    return "\n".join(filter(None, [_settings(results, units), labelled]))


def _settings(results: Sequence[Result], units: LossUnit) -> str:
    settings = pair(results)
    if not settings:
        return "No results."
    names = Names(results)
    # Each group in turn gives its best remaining setting, so that all get a share of the rows.
    ranked = [
        sorted(group, key=Setting.dev_loss) for group in group_by(settings, names.group).values()
    ]
    turns = (sorted(filter(None, turn), key=Setting.dev_loss) for turn in zip_longest(*ranked))
    kept = set(islice(chain.from_iterable(turns), MAX_ROWS))
    shown = [setting for setting in settings if setting in kept]

    labels: dict[str, Sequence[Cell]] = {
        "data": [names.title[s.fit.data] for s in shown],
        "representation": [names.vectors(s.fit) for s in shown],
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
    caption = (
        f"Test {'accuracy / ' * classes}loss in {units} per {'word' if words else 'text'}, "
        f"mean over seeds{': ' * bool(common)}{', '.join(map(str, common))}"
    )
    sheet = Sheet(list(columns), list(zip(*columns.values(), strict=True)), len(labels))
    rest = ".criteria" if results[0].fit.data.corpus == "arrays" else "analyze.py"
    more = f"\nThe best {len(shown)} of {len(settings):,} by dev loss; {rest} gives them all."
    return f"{visible(caption)}\n{sheet}{more * (len(shown) < len(settings))}"


def _cells(setting: Setting, names: Names, units: LossUnit) -> dict[str, Cell]:
    def seeds(task: str) -> tuple[int, ...]:
        """Those that the task shares with its partners, so that the row adds up."""
        return setting.finished(*TASKS[task].partners) or setting.finished(task)

    counts = sorted({len(seeds(task)) for task in setting.runs})
    cells: dict[str, Cell] = {"seeds": "/".join(map(str, counts))}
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
    for name in (
        "information",
        *{main_score(member.test)} - {"acc", "loss"},
        *CRITERIA,
        "conditional_bits",
    ):
        if name in member.test:
            value = member.test[name] * MEASURES[name].scale(units)
            cells[name] = Value(value, mark=INFLATED * member.inflated(name))
    if "compression" in member.test:
        cells["compression"] = Value(member.test["compression"])
    if setting.extra and setting.baseline:
        cells["conditioned on"] = names.representation[setting.baseline]
    return cells
