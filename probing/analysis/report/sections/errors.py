"""What the best probe gets wrong: by label and, if they were asked for, by example."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from probing.analysis.mistakes import mistakes_sheet
from probing.analysis.names import recipe_name
from probing.analysis.notes import model_labelled
from probing.analysis.report.document import Advice, Block, Fold, Section, folds
from probing.analysis.report.exhibits import confusion_blocks
from probing.analysis.scores import scores_of
from probing.analysis.standings import Standing, by_data
from probing.analysis.study import Analysis
from probing.analysis.tables import confusion_rows


def errors(analysis: Analysis) -> Section:
    parts = {
        analysis.names.title[data]: [*_by_label(analysis, rivals[0]), *_examples(analysis, rivals)]
        for data, rivals in by_data(analysis.standings).items()
    }
    blocks = folds(parts)
    has_text = any(row.data.corpus not in ("arrays", "synthetic") for row in analysis.standings)
    if blocks and has_text and not analysis.mistakes:
        text = "For the examples that it gets most wrong, repeat the training command with"
        blocks.append(Advice(text, "mistakes=20"))
    return Section("Errors", "What does it get wrong?", "", blocks)


def _by_label(analysis: Analysis, row: Standing) -> list[Block]:
    names = analysis.names
    cells = {(c["label"], c["predicted"]): c["count"] for c in confusion_rows(row.best, names)}
    about, remark = names.source(row.best.setting), model_labelled(names, [row.data])
    return confusion_blocks(cells, about, names.data[row.data], remark)


def _examples(analysis: Analysis, rivals: Sequence[Standing]) -> Iterator[Block]:
    """Of each model's fit with the lowest dev loss, among those that have them."""
    names = analysis.names
    for row in rivals if analysis.mistakes else ():
        settings = [member.setting for group in row.groups for member in group.having("loss")]
        runs = ((s, s.runs["probing"][seed]) for s in settings for seed in s.seeds)
        if listed := [(s, run) for s, run in runs if run.fit.key in analysis.mistakes]:
            setting, run = min(listed, key=lambda pair: scores_of(pair[1], "dev").loss)
            about = f"{names.source(setting)}, {recipe_name(run.fit)}"
            name = f"mistakes {names.key(run.fit)}"
            sheet = mistakes_sheet(analysis.mistakes[run.fit.key], analysis.units, about, name)
            sheet = replace(sheet, remark=model_labelled(names, [row.data]))
            yield sheet if row is rivals[0] else Fold(f"Those of {names.model[row.model]}", [sheet])
