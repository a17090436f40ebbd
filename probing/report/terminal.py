"""What a terminal shows: the answer, a short table, and the warnings."""

import re
from collections.abc import Sequence
from itertools import chain, islice, zip_longest
from statistics import fmean

import pandas as pd

from probing.core.measures import CRITERIA, MEASURES, LossUnit, per_nat
from probing.core.records import Result
from probing.core.tasks import TASKS
from probing.findings.findings import Findings
from probing.findings.measured import Measured
from probing.findings.names import Names, recipe_name
from probing.findings.scores import scores_of
from probing.findings.settings import Setting, pair
from probing.findings.standings import has_layers, main_score
from probing.findings.text import BLANK, lines
from probing.grouping import group_by
from probing.printable import visible
from probing.report import answers, notes
from probing.report.glossary import GAIN, NAMES_GAIN
from probing.report.notes import model_labelled
from probing.report.overview import overview
from probing.report.paper.table_1 import ENOUGH_SETTINGS, ranked_groups, table_1
from probing.report.sections.accounts import accounts
from probing.report.sheet import INFLATED, Cell, Sheet, Value

MAX_ROWS = 20


def summary(findings: Findings, *, tabled: bool = True) -> str:
    """Return what is printed after training: the answer, its settings, and the warnings."""
    parts = [answer(findings) if tabled else lines(answers.sentences(findings))]
    parts += _intervention_tables(findings)
    if findings.has_grid and not findings.interventions:
        parts.append(settings_table(findings.results, findings.units))
    return _paragraphs([*parts, warning_lines(findings.warnings)])


def sweep_summary(findings: Findings) -> str:
    """Return what ends a sweep of several jobs: the answer's sentences, and the warnings."""
    sentences = [answers.flag(findings), *answers.sentences(findings)]
    sentences.append(model_labelled(findings.names))
    return _paragraphs([lines(sentences), warning_lines(findings.warnings)])


def _paragraphs(parts: Sequence[str]) -> str:
    """Join the parts, and explain the information gain under the first that names it."""
    naming = next((part for part in parts if re.search(NAMES_GAIN, part, re.I)), None)
    return "\n\n".join(f"{part}\n{GAIN}" if part == naming else part for part in parts if part)


def answer(findings: Findings) -> str:
    sentences, table = [answers.flag(findings), *answers.sentences(findings)], overview(findings)
    labelled = lines([model_labelled(findings.names)])
    shown = f"\n{_captioned(table)}" if table.rows and not findings.has_own_lead else ""
    return "\n".join(filter(None, [lines(sentences), shown, labelled]))


def _intervention_tables(findings: Findings) -> list[str]:
    tables = (
        table for each in accounts(findings) for table in (each.sheet, *each.shown_in_terminal)
    )
    return [_captioned(table) for table in tables if table.rows]


def _captioned(table: Sheet) -> str:
    return f"{lines([table.caption])}\n{table}"


def warning_lines(warnings: Sequence[str]) -> str:
    """Write the warnings a line each. Several are numbered, as the table refers to them."""
    numbers = [f" {at}" for at in range(1, len(warnings) + 1)] if warnings[1:] else [""]
    return lines(f"Warning{at}: {line}" for at, line in zip(numbers, warnings, strict=False))


def settings_table(results: Sequence[Result], units: LossUnit = "nats") -> str:
    """Tabulate the test scores by task, and the criteria, of at most 20 settings."""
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
    each = "text" if all(result.fit.data.corpus == "table" for result in results) else "word"
    caption = (
        f"Test {'accuracy / loss' if classes else 'loss'} in {units} per {each}, "
        f"mean over seeds{': ' if common else ''}{', '.join(map(str, common))}"
    )
    sheet = Sheet(list(columns), list(zip(*columns.values(), strict=True)), len(labels))
    rest = ".criteria" if results[0].fit.data.corpus == "arrays" else "analyze.py"
    more = f"\nThe best {len(shown)} of {len(settings):,} by dev loss; {rest} gives them all."
    return f"{visible(caption)}\n{sheet}{more if len(shown) < len(settings) else ''}"


def _cells(setting: Setting, names: Names, units: LossUnit) -> dict[str, Cell]:
    def seeds(task: str) -> tuple[int, ...]:
        """Return the seeds that a task shares with its partners, so that the row adds up."""
        return setting.finished(*TASKS[task].partners) or setting.finished(task)

    counts = sorted({len(seeds(task)) for task in setting.runs})
    cells: dict[str, Cell] = {"seeds": "/".join(map(str, counts))}
    for task, runs in setting.runs.items():
        if not seeds(task):
            cells[task] = "diverged"
        elif not TASKS[task].online:
            tests = [scores_of(runs[seed], "test") for seed in seeds(task)]
            accuracy = f"{fmean(t.accuracy for t in tests):.3f} / " if tests[0].hits else ""
            cells[task] = f"{accuracy}{fmean(t.loss for t in tests) * per_nat(units):.3f}"
    member = Measured(setting)
    further = {main_score(member.test)} - {"acc", "loss"}
    for name in ("information", *further, *CRITERIA, "conditional_bits"):
        if name in member.test:
            value = member.test[name] * MEASURES[name].scale(units)
            cells[name] = Value(value, mark=INFLATED if member.inflated(name) else "")
    if "compression" in member.test:
        cells["compression"] = Value(member.test["compression"])
    if setting.extra and setting.baseline:
        cells["conditioned on"] = names.representation[setting.baseline]
    return cells


def analysis(findings: Findings) -> str:
    """Return the answer, the warnings and, where probes were compared, the paper's Table 1."""
    table = table_1(findings)
    enough = any(len(group.members) >= ENOUGH_SETTINGS for group in ranked_groups(findings))
    wanted = bool(table.rows) and (enough or not has_layers(findings.standings))
    parts = [
        answer(findings),
        *(_intervention_tables(findings) if findings.has_own_lead else ()),
        warning_lines(findings.warnings),
        _captioned(table) if wanted and not findings.has_own_lead else "",
        lines(notes.cut_short(findings.results)),
    ]
    return _paragraphs(parts)


def difference(table: pd.DataFrame) -> str:
    if not (records := table.to_dict("records")):
        return "These two settings have no measure in common."
    rows: list[list[Cell]] = [
        [
            r["measure"],
            r["measured_in"],
            Value(r["difference"], r["low"], r["high"], digits=4),
            r["note"],
        ]
        for r in records
    ]
    a, b = (
        f"{row[f'id_{side}']} ({row[side]}, {row[f'probe_{side}']}, {row[f'controls_{side}']})"
        for row in records[:1]
        for side in "ab"
    )
    sheet = Sheet(["measure", "in", "on test [paired 95% interval]", ""], rows, 2)
    return f"{lines([a, f'minus {b}'])}\n{sheet}"
