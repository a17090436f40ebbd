"""The tables that are read by people: on the page, in LaTeX and in the terminal."""

from collections.abc import Callable, Hashable, Iterable
from math import isnan, nan

import pandas as pd

from probing.analysis import agreement
from probing.analysis.agreement import TABLE_1, Correlation
from probing.analysis.choice import Choice, Recommendation
from probing.analysis.comparisons import difference_rows, equally_tuned, rivals
from probing.analysis.groups import Group, best
from probing.analysis.intervals import Estimate
from probing.analysis.measures import CRITERIA, MEASURES, RANKINGS, Measured, Units, scale, unit_of
from probing.analysis.names import Names, recipe_name
from probing.analysis.settings import Setting, group_by
from probing.analysis.study import Analysis
from probing.analysis.tables import form_columns
from probing.analysis.text import BLANK, Sheet, number, with_interval

NO_TABLE_1 = "No Table 1: no setting has all three tasks. Train with task=all, the default."
SCORES = ("acc", "loss", *CRITERIA)
PAIRS = [f"({x}, {y})" for x, y in TABLE_1]
SOURCE = ("data", "representation", "controls")
PUBLISHED = Sheet(
    ["language", "tags", "train / dev / test words", *PAIRS],
    [
        ["English", "17", "177k / 22k / 22k", "0.1615", "0.1334", "0.1763"],
        ["French", "15", "303k / 31k / 8k", "0.0906", "0.0606", "0.1295"],
        ["Spanish", "16", "341k / 33k / 11k", "0.1360", "0.0560", "0.1254"],
    ],
    caption="As published by Zhu and Rudzicz (2020). These are not your results.",
)


def title(name: str, units: Units) -> str:
    """A measure's column heading, with its unit."""
    if name in ("acc", "compression", "conditional_bits"):
        return {"acc": "accuracy", "conditional_bits": "conditional (bits)"}.get(name, name)
    return name if unit_of(name, units) == "accuracy" else f"{name} ({units})"


def source_cells(setting: Setting, names: Names) -> list[str]:
    controls = names.draw(setting.unit, setting.task_seed)
    fit = setting.fit
    return [names.data[fit.data], names.representation[fit.representation], controls]


def table_1(analysis: Analysis) -> Sheet:
    """Layers with too few settings for a rho are left to correlations.csv."""
    rows = []
    remarks: dict[str, None] = {}
    for group in analysis.groups:
        setting = group.first
        if not setting.unit or (len(group.members) < 3 and group not in analysis.main_groups):
            continue
        found = [agreement.between(group, x, y) for x, y in TABLE_1]
        remarks |= {correlation.note: None for correlation in found if correlation.note}
        summary = setting.summary
        words = (sum(split.label_counts) for split in (summary.train, summary.dev, summary.test))
        rows.append(
            [
                *source_cells(setting, analysis.names),
                str(len(summary.classes)),
                " / ".join(f"{amount:,}" for amount in words),
                str(found[0].n),
                *(_rho(c) + " *" * bool(c.note) for c in found),
            ]
        )
    caption = "Spearman's rho between the criteria's test values over n settings [95% interval]."
    if remarks:
        caption += f" * {'; '.join(remarks).capitalize()}."
    return Sheet([*SOURCE, "tags", "train / dev / test words", "n", *PAIRS], rows, 3, caption)


def matrix(group: Group) -> Sheet:
    """Loss is left out, being the one measure where less is better."""
    present = [name for name in RANKINGS if name != "loss" and len(group.having(name)) > 2]
    labels = [title(name, "nats").split(" (")[0] for name in present]
    rows = [
        [label, *(number(agreement.between(group, x, y).rho) for y in present)]
        for label, x in zip(labels, present, strict=True)
    ]
    halves = [
        agreement.between_seed_halves(group, x).rho if x in MEASURES else nan for x in present
    ]
    return Sheet(["", *labels], [*rows, ["seed halves", *map(number, halves)]])


def id_lists(table: pd.DataFrame) -> Sheet:
    rows = [
        [
            *(row["data"], row["representation"], row["controls"], f"({row['x']}, {row['y']})"),
            *(str(row["n"]), number(row["rho"]), number(row["id_list_rho"])),
            f"{number(row['shuffled_min'])} to {number(row['shuffled_max'])}",
        ]
        for row in table.to_dict("records")
    ]
    return Sheet([*SOURCE, "pair", "n", "Spearman", "ID lists", "with rows shuffled"], rows, 4)


def picks(answer: Recommendation) -> Sheet:
    """One row for each probe that something picked."""
    pickers = {answer.recommended.id: ["recommended"]}
    choices = {answer.recommended.id: answer.recommended}
    for name, choice in answer.picks.items():
        pickers.setdefault(choice.id, []).append("accuracy" if name == "acc" else name)
        choices[choice.id] = choice
    shown = [name for name in SCORES if name in answer.recommended.test]
    return Sheet(
        ["picked on dev by", "probe", "id", *(title(name, answer.loss_unit) for name in shown)],
        [[", ".join(pickers[c.id]), c.name, c.id, *_scores(c, shown)] for c in choices.values()],
        labels=3,
    )


def recommended(analysis: Analysis) -> Sheet:
    names = analysis.names
    return Sheet(
        [*SOURCE, "probe", "criteria", *(title(name, analysis.units) for name in SCORES)],
        [
            [
                *(names.data[answer.data], names.representation[answer.representation]),
                names.draw(answer.unit, answer.task_seed),
                *(answer.recommended.name, answer.verdict, *_scores(answer.recommended, SCORES)),
            ]
            for answer in analysis.headline.values()
        ],
        labels=5,
        caption="The recommended probes, chosen on dev, with test scores [95% interval].",
    )


def baselines(analysis: Analysis) -> Sheet:
    rows = []
    for member in analysis.lowest_loss:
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
    found, names, units = [], analysis.names, analysis.units
    for groups in rivals(analysis.groups):
        leaders = equally_tuned(groups)
        top = groups[leaders.index(best(leaders, "loss"))]
        shown = [name for name in ("acc", "loss", "t_acc", "f_ent") if top.having(name)]
        rows = []
        for group in groups:
            if group is not top:
                a, b = equally_tuned([group, top])
                cells = {
                    row["measure"]: Estimate(row["difference"], row["low"], row["high"])
                    for row in difference_rows(a, b, names, units)
                }
                label = names.representation[a.fit.representation]
                rows.append([label, recipe_name(a.fit), *(with_interval(cells[n]) for n in shown)])
        data, winner, _ = source_cells(top.first, names)
        controls = names.controls(top.first.unit, top.first.task_seed)
        caption = f"{data}, {controls}: each minus {winner}, which has the lowest dev loss."
        header = ["representation", "its probe", *(title(name, units) for name in shown)]
        found.append(Sheet(header, rows, 2, f"{caption} On test [paired 95% interval]."))
    return found


def codelength(analysis: Analysis) -> Sheet:
    rows = []
    for members in _by_source(analysis, "compression", lambda setting: setting.task_seed):
        top = best(members, "compression")
        source = source_cells(top.setting, analysis.names)[:2]
        values = top.setting.task_seed, f"{top.codelength:,.0f}", f"{top.test['compression']:.2f}"
        rows.append([*source, recipe_name(top.fit), *map(str, values)])
    caption = "The shortest online code of the training labels. Higher compression is better."
    return Sheet([*SOURCE[:2], "probe", "task seed", "bits", "compression"], rows, 3, caption)


def conditional(analysis: Analysis) -> Sheet:
    rows, names = [], analysis.names
    for members in _by_source(analysis, "conditional_bits", lambda setting: setting.baseline):
        top = min(members, key=lambda member: member.conditional_dev_loss)
        assert top.setting.baseline is not None
        bits = top.estimate("conditional_bits") * scale("conditional_bits", "bits")
        source = *source_cells(top.setting, names)[:2], names.representation[top.setting.baseline]
        rows.append([*source, recipe_name(top.fit), with_interval(bits)])
    caption = (
        "Information beyond the baseline's, per test word [95% interval], for the conditional "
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
        ]
        for row in records
    ]
    sides = [
        f"{row[f'id_{side}']} ({row[side]}, {row[f'probe_{side}']}, {row[f'controls_{side}']})"
        for row in records[:1]
        for side in "ab"
    ]
    caption = "\nminus ".join(sides) or "These two settings have no measure in common."
    return Sheet(["measure", "in", "on test [paired 95% interval]"], rows, 2, caption)


def _scores(choice: Choice, shown: Iterable[str]) -> list[str]:
    return [with_interval(choice.test[name]) if name in choice.test else BLANK for name in shown]


def _rho(correlation: Correlation) -> str:
    if isnan(correlation.rho):
        return "undefined"
    return with_interval(Estimate(correlation.rho, correlation.low, correlation.high))


def _by_source(
    analysis: Analysis, measure: str, detail: Callable[[Setting], Hashable]
) -> Iterable[list[Measured]]:
    """The settings that have a measure which does not depend on the controls."""
    members = (member for group in analysis.groups for member in group.having(measure))
    return group_by(
        members, lambda m: (m.fit.data, m.fit.representation, detail(m.setting))
    ).values()
