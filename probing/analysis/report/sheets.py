"""The tables that are read by people: on the page, in LaTeX and in the terminal."""

from collections.abc import Callable, Hashable, Iterable
from math import isnan

import pandas as pd

from probing.analysis.choice import Choice, Recommendation
from probing.analysis.comparisons import equally_tuned, rivals
from probing.analysis.groups import best, competing
from probing.analysis.intervals import Estimate
from probing.analysis.measured import Measured
from probing.analysis.names import Names, recipe_name
from probing.analysis.settings import Setting
from probing.analysis.study import Analysis
from probing.analysis.tables import form_columns
from probing.analysis.text import BLANK, MARK, MARK_NOTE, Sheet, number, with_interval
from probing.grouping import group_by
from probing.measures import CRITERIA, MEASURES, LossUnit
from probing.tasks import CONDITIONAL

SCORES = ("information", "acc", "r2", "loss", *CRITERIA)
MOST_CLASSES = 30  # of a confusion matrix on the page
SOURCE = ("data", "representation", "controls")


def headings(names: Iterable[str], units: LossUnit) -> list[str]:
    return [MEASURES[name].heading(units) for name in names]


def source_cells(setting: Setting, names: Names) -> list[str]:
    controls = names.draw(setting.draw)
    fit = setting.fit
    return [names.data[fit.data], names.representation[fit.representation], controls]


def picks(answer: Recommendation) -> Sheet:
    """One row for each probe that something picked."""
    pickers = {answer.recommended.id: ["recommended"]}
    choices = {answer.recommended.id: answer.recommended}
    for name, choice in answer.picks.items():
        pickers.setdefault(choice.id, []).append(
            {"acc": "accuracy", "mean_rank": "mean rank"}.get(name, name)
        )
        choices[choice.id] = choice
    shown = _present(SCORES, choices.values())
    return Sheet(
        ["picked on dev by", "probe", "id", *headings(shown, answer.loss_unit)],
        [[", ".join(pickers[c.id]), c.name, c.id, *_scores(c, shown)] for c in choices.values()],
        labels=3,
        caption=_marks(choices.values()),
    )


def recommended(analysis: Analysis) -> Sheet:
    names, answers = analysis.names, [each for own in analysis.headline.values() for each in own]
    choices = [answer.recommended for answer in answers]
    shown = _present(SCORES, choices)
    return Sheet(
        [*SOURCE, "probe", "criteria", *headings(shown, analysis.units)],
        [
            [
                *(names.data[answer.data], names.representation[answer.representation]),
                *(names.draw(answer.draw), answer.recommended.name, answer.verdict),
                *_scores(answer.recommended, shown),
            ]
            for answer in answers
        ],
        labels=5,
        caption="The probes with the lowest dev loss, and their test scores [95% interval]. "
        + _marks(choices),
    )


def further_scores(analysis: Analysis) -> Sheet:
    answers, names = [own[0] for own in analysis.headline.values()], analysis.names
    shown = _present(
        (n for n, m in MEASURES.items() if m.compute), (a.recommended for a in answers)
    )
    rows = [
        [names.data[a.data], names.representation[a.representation], *_scores(a.recommended, shown)]
        for a in answers
    ]
    caption = "Further test scores of the recommended probes [95% interval]."
    return Sheet([*SOURCE[:2], *headings(shown, analysis.units)], rows * bool(shown), 2, caption)


def confusion(cells: pd.DataFrame, caption: str) -> Sheet:
    """From a row for each `label` and `predicted`, with its `count`."""
    classes = list(dict.fromkeys([*cells["label"], *cells["predicted"]]))
    counts = dict(
        zip(zip(cells["label"], cells["predicted"], strict=True), cells["count"], strict=True)
    )
    rows = [
        [str(label), *(f"{counts.get((label, g), 0):,.1f}".removesuffix(".0") for g in classes)]
        for label in classes * (len(classes) <= MOST_CLASSES)
    ]
    return Sheet(["label \\ predicted", *map(str, classes)], rows, 1, caption)


def baselines(analysis: Analysis) -> Sheet:
    rows = []
    for member in map(analysis.leaders.__getitem__, analysis.headline):
        if "acc" not in member.test:
            continue
        setting = member.setting
        summary, columns = setting.summary, form_columns(setting)
        result = setting.runs["probing"][setting.seeds[0]]
        assert result.test is not None
        has_forms = summary.test.lookup_accuracy is not None
        rows.append(
            [
                *source_cells(setting, analysis.names)[:2],
                *map(number, (member.test["acc"], *columns.values())),
                f"{result.test.unseen_words:,}" if has_forms else BLANK,
                f"{sum(s.unlabelled for s in (summary.train, summary.dev, summary.test)):,}",
                f"{result.unknown_words:,}",
            ]
        )
    accuracies = ["accuracy", "seen forms", "unseen forms", "majority label", "form lookup"]
    return Sheet(
        [*SOURCE[:2], *accuracies, "unseen test words", "unlabelled words", "unknown words"],
        rows,
        labels=2,
        caption="Test accuracy of the probe with the lowest dev loss, beside two baselines that "
        "use no vectors. Unlabelled words (context only) and words unknown to the encoder are "
        "counted over all splits.",
    )


def representations(analysis: Analysis) -> list[Sheet]:
    """Each representation against the one that is best on dev."""
    found, names, units = {}, analysis.names, analysis.units
    for groups in rivals(analysis.distinct_groups):
        leaders = equally_tuned(groups)
        top = groups[leaders.index(best(leaders, "loss"))]
        pairs = [equally_tuned([group, top]) for group in groups if group is not top]
        both = set.intersection(*(set(member.test) for pair in pairs for member in pair))
        shown = [name for name in ("information", "acc", "r2") if name in both]
        rows = tuple(
            (
                *(names.representation[a.fit.representation], recipe_name(a.fit)),
                *(with_interval(a.minus(b, n) * MEASURES[n].scale(units)) for n in shown),
            )
            for a, b in pairs
        )
        data, winner, _ = source_cells(top.first, names)
        caption = f"{data}: each minus {winner}, which has the lowest dev loss."
        header = ["representation", "its probe", *headings(shown, units)]
        # The controls have no part in these scores, so their kinds mostly give one table.
        found[caption, rows] = Sheet(header, rows, 2, f"{caption} On test [paired 95% interval].")
    return list(found.values())


def codelength(analysis: Analysis) -> Sheet:
    rows = []
    coded = (m for group in analysis.groups for m in group.members if not isnan(m.codelength))
    for members in _by_source(coded, lambda setting: setting.task_seed):
        top = min(competing(members, "codelength"), key=lambda member: member.codelength)
        ratio = f"{top.test['compression']:.2f}" if "compression" in top.test else BLANK
        values = top.setting.task_seed, f"{top.codelength:,.0f}", f"{top.bits_saved:,.0f}", ratio
        rows.append(
            [
                *source_cells(top.setting, analysis.names)[:2],
                recipe_name(top.fit),
                *map(str, values),
            ]
        )
    caption = "The shortest online code of the training labels, against a code with no probe."
    header = [*SOURCE[:2], "probe", "task seed", "bits", "bits saved", "compression"]
    return Sheet(header, rows, 3, caption)


def conditional(analysis: Analysis) -> Sheet:
    rows, names = [], analysis.names
    conditioned = (m for group in analysis.groups for m in group.having("conditional_bits"))
    for members in _by_source(conditioned, lambda setting: setting.baseline):
        # Not by the gap itself, which would reward a poor baseline fit.
        top = min(competing(members, *CONDITIONAL), key=lambda m: m.dev_loss("conditional"))
        assert top.setting.baseline is not None
        bits = top.estimate("conditional_bits") * MEASURES["conditional_bits"].scale("bits")
        source = *source_cells(top.setting, names)[:2], names.representation[top.setting.baseline]
        rows.append([*source, recipe_name(top.fit), with_interval(bits)])
    caption = (
        "Information beyond the baseline's, per test example [95% interval], for the conditional "
        "probe with the lowest dev loss."
    )
    return Sheet([*SOURCE[:2], "baseline", "probe", "bits"], rows, 4, caption)


def difference(table: pd.DataFrame) -> Sheet:
    records = table.to_dict("records")
    rows = [
        [
            row["measure"],
            row["measured_in"],
            with_interval(Estimate(row["difference"], row["low"], row["high"]), 4),
            row["note"],
        ]
        for row in records
    ]
    sides = [
        f"{row[f'id_{side}']} ({row[side]}, {row[f'probe_{side}']}, {row[f'controls_{side}']})"
        for row in records[:1]
        for side in "ab"
    ]
    caption = "\nminus ".join(sides) or "These two settings have no measure in common."
    return Sheet(["measure", "in", "on test [paired 95% interval]", ""], rows, 2, caption)


def _present(names: Iterable[str], choices: Iterable[Choice]) -> list[str]:
    found = {name for choice in choices for name in choice.test}
    return [name for name in names if name in found]


def _scores(choice: Choice, shown: Iterable[str]) -> list[str]:
    return [
        with_interval(choice.test[name]) + MARK * (name in choice.inflated)
        if name in choice.test
        else BLANK
        for name in shown
    ]


def _marks(choices: Iterable[Choice]) -> str:
    return MARK_NOTE if any(choice.inflated for choice in choices) else ""


def _by_source(
    members: Iterable[Measured], detail: Callable[[Setting], Hashable]
) -> Iterable[list[Measured]]:
    """For a measure that does not depend on the controls."""
    return group_by(
        members, lambda m: (m.fit.data, m.fit.representation, detail(m.setting))
    ).values()
