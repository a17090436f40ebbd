"""What the best probe gets wrong: by label and, if they were asked for, by example."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from probing.findings.findings import Findings
from probing.findings.names import recipe_name
from probing.findings.scores import scores_of
from probing.findings.standings import Standing, by_data
from probing.findings.tables import confusion_rows
from probing.report.document import Advice, Block, Fold, Section, folds
from probing.report.exhibits import confusion_blocks, mistakes_sheet
from probing.report.notes import model_labelled


def errors(findings: Findings) -> Section:
    parts = {
        findings.names.title[data]: [*_by_label(findings, rivals[0]), *_examples(findings, rivals)]
        for data, rivals in by_data(findings.standings).items()
    }
    blocks = folds(parts)
    has_text = any(row.data.corpus not in ("arrays", "synthetic") for row in findings.standings)
    if blocks and has_text and not findings.mistakes:
        text = "For the examples that it gets most wrong, repeat the training command with"
        blocks.append(Advice(text, "mistakes=20"))
    return Section("Errors", "What does it get wrong?", "", blocks)


def _by_label(findings: Findings, row: Standing) -> list[Block]:
    names = findings.names
    cells = {(c["label"], c["predicted"]): c["count"] for c in confusion_rows(row.best, names)}
    about, remark = names.source(row.best.setting), model_labelled(names, [row.data])
    return confusion_blocks(cells, about, names.data[row.data], remark)


def _examples(findings: Findings, rivals: Sequence[Standing]) -> Iterator[Block]:
    """Of each model's fit with the lowest dev loss, among those that have them."""
    names = findings.names
    for row in rivals if findings.mistakes else ():
        settings = [member.setting for group in row.groups for member in group.having("loss")]
        runs = ((s, s.runs["probing"][seed]) for s in settings for seed in s.seeds)
        if listed := [(s, run) for s, run in runs if run.fit.key in findings.mistakes]:
            setting, run = min(listed, key=lambda pair: scores_of(pair[1], "dev").loss)
            about = f"{names.source(setting)}, {recipe_name(run.fit)}"
            name = f"mistakes {names.key(run.fit)}"
            sheet = mistakes_sheet(findings.mistakes[run.fit.key], findings.units, about, name)
            sheet = replace(sheet, remark=model_labelled(names, [row.data]))
            yield sheet if row is rivals[0] else Fold(f"Those of {names.model[row.model]}", [sheet])
