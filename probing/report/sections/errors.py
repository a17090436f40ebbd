"""What the best probe gets wrong: by label, by example, and in the trees that it predicts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil

from probing.core.records import Parse
from probing.findings.findings import Findings
from probing.findings.names import is_callers, recipe_name
from probing.findings.scores import scores_of
from probing.findings.standings import Standing, answering, by_data
from probing.findings.tables import confusion_rows
from probing.report.chart import COLOURS, DASHES, GREY, Arcs, Chart, Look, Panel, Series
from probing.report.document import Advice, Block, Fold, Section, folds
from probing.report.exhibits import confusion_blocks, mistakes_sheet
from probing.report.notes import model_labelled

MOST_POINTS, MOST_COLUMNS = 500, 4  # of the figure of predictions
INTRO = (
    "The predicted tree is the minimum spanning tree of the probe's distances. Punctuation is in "
    "neither tree. These are the first short test sentences, however well they went."
)


def errors(findings: Findings) -> Section:
    parts = {
        findings.names.title[data]: [
            *_by_label(findings, top),
            *_numbers(findings, top),
            *_examples(findings, rivals),
        ]
        for data, rivals in by_data(findings.standings).items()
        for top in [answering(rivals)]
    }
    blocks = folds(parts)
    # Only train.py has this option, and only for one corpus with its own test split.
    by_sweep = (data for data in findings.names.data if not (is_callers(data) or data.tested_on))
    if (
        blocks
        and any(d.corpus != "synthetic" and "+" not in d.lang for d in by_sweep)
        and not findings.mistakes
    ):
        text = "For the examples that it gets most wrong, repeat the training command with"
        blocks.append(Advice(text, "mistakes=20"))
    return Section("Errors", "What does it get wrong?", "", blocks)


def _by_label(findings: Findings, row: Standing) -> list[Block]:
    names = findings.names
    cells = {(c["label"], c["predicted"]): c["count"] for c in confusion_rows(row.best, names)}
    about, remark = names.source(row.best.setting), model_labelled(names, [row.data])
    return confusion_blocks(cells, about, names.data[row.data], remark)


def _numbers(findings: Findings, row: Standing) -> list[Block]:
    """Return a figure of a scan's predictions against their labels, if those are numbers."""
    table = findings.predictions.get(row.scanned.result.fit.key) if row.scanned else None
    if table is None or row.data.objective != "numbers":
        return []
    step, panels = ceil(len(table) / MOST_POINTS), []
    for column in [name for name in table.columns if name.startswith("label")][:MOST_COLUMNS]:
        suffix, shown = column.removeprefix("label"), table.iloc[::step]
        labels, guesses = shown[column].tolist(), shown[f"prediction{suffix}"].tolist()
        ends = [min(labels), max(labels)]
        series = [
            Series.exact("an example", Look.of(0)._replace(dashes=None), labels, guesses),
            Series.exact("no error", Look(GREY, dashes=DASHES[1]), ends, ends),
        ]
        panels.append(Panel(suffix[1:], "label", "prediction", {}, series))
    caption = "The best probe's held-out predictions against the labels."
    caption += f" One example in {step} is shown." if step > 1 else ""
    return [Chart(f"predictions {findings.names.data[row.data]}", "Predictions", caption, panels)]


def _examples(findings: Findings, rivals: Sequence[Standing]) -> Iterator[Block]:
    """Yield each model's worst examples, from its best fit among those that have some stored."""
    names = findings.names
    for row in rivals if findings.mistakes else ():
        settings = [member.setting for group in row.groups for member in group.having("loss")]
        settings += [row.best.setting] if row.scanned else []
        runs = ((s, s.runs["probing"][seed]) for s in settings for seed in s.seeds)
        if listed := [(s, run) for s, run in runs if run.fit.key in findings.mistakes]:
            setting, run = min(listed, key=lambda pair: scores_of(pair[1], "dev").loss)
            about = f"{names.source(setting)}, {recipe_name(setting.fit)}"
            name = f"mistakes {names.key(setting.fit)}"
            sheet = mistakes_sheet(findings.mistakes[run.fit.key], findings.units, about, name)
            sheet = replace(sheet, remark=model_labelled(names, [row.data]))
            leads = row is answering(rivals)
            yield sheet if leads else Fold(f"Those of {names.model[row.model]}", [sheet])


def trees(findings: Findings) -> Section:
    parts = {
        findings.names.title[data]: list(_charts(findings, rivals[0]))
        for data, rivals in by_data(findings.standings).items()
    }
    return Section("Trees", "What do its trees look like?", INTRO, folds(parts))


def _charts(findings: Findings, row: Standing) -> Iterator[Chart]:
    names, setting = findings.names, row.best.setting
    about, remark = names.source(setting), model_labelled(names, [row.data])
    for at, parse in enumerate(row.best.test_scores("probing")[0].parses, 1):
        right = [edge for edge in parse.predicted if edge in parse.gold]
        caption = f"{about}: {len(right)} of the {len(parse.gold)} gold edges are predicted."
        name = f"tree {at} {names.data[row.data]}"
        yield Chart(name, about, caption, [_arcs(parse, right)], remark)


def _arcs(parse: Parse, right: Sequence[tuple[int, int]]) -> Arcs:
    def series(label: str, look: Look, edges: Sequence[tuple[int, int]]) -> Series:
        return Series.exact(label, look, [start for start, _ in edges], [end for _, end in edges])

    wrong = [edge for edge in parse.predicted if edge not in right]
    predicted = [
        series("predicted, right", Look(COLOURS[0]), right),
        series("predicted, wrong", Look(COLOURS[1], dashes=DASHES[1]), wrong),
    ]
    return Arcs("", parse.words, predicted, [series("gold", Look(GREY), parse.gold)])
