"""How training changes the scores: the paper's figures, and its rules of thumb."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf, log10

from probing.core.measures import MEASURES
from probing.core.spec import Fit, Probe, Representation
from probing.findings.findings import Findings, source_of
from probing.findings.groups import Group
from probing.findings.measured import Measured
from probing.findings.names import shape_name
from probing.findings.text import heading, runs
from probing.grouping import group_by
from probing.report.chart import Chart, Look, Panel, Series
from probing.report.document import Advice, Block, Section, folds
from probing.report.notes import model_labelled
from probing.report.paper.rules import Factor, RuleTest, rules_by_group, sweep
from probing.report.sections.common import SourceRow, sheet_of
from probing.report.sheet import INFLATED, Cell, Sheet, Value

RULES = (
    "The paper's rules of thumb, each as a paired difference on test [95% interval]. A benefit "
    "holds if its interval is above 0, and does not if that is below 0.01; the rule that longer "
    "training adds little holds below 0.01."
)
TUNED = "Each point uses the learning rate with the best dev accuracy."
_AXES = {"budget": "step budget", "decay": "weight decay", "rate": "learning rate"}
LANGUAGES = ("en", "fr", "es")
# The experiment behind each of the paper's figures.
EXPERIMENTS = {
    1: "paper_cpu lang=en",
    **{n + at: f"paper_cpu lang={lang}" for n in (2, 5) for at, lang in enumerate(LANGUAGES)},
    **dict.fromkeys((8, 9), "paper_fasttext"),
}
RETRACING = 3  # of the paper's figures, from which the results are taken to follow its experiments


def training(findings: Findings) -> Section:
    classifiers = (group for group in findings.main_groups if group.having("acc"))
    tested = rules_by_group(findings)
    parts, drawn = dict[str, list[Block]](), []
    for groups in group_by(classifiers, lambda group: source_of(group.first)).values():
        charts = list(sweep_charts(findings, groups))
        rules = [_rules(findings, group, tested.get(group, [])) for group in groups]
        parts[findings.names.source(groups[0].first)] = [*charts, *rules]
        drawn += charts
    blocks = folds(parts)
    blocks += [
        Advice(f"For {which} of Zhu and Rudzicz (2020), run", how)
        for how, which in undrawn(drawn).items()
    ]
    intro = (
        "The probe's size, its step budget, learning rate and weight decay, where they were varied."
    )
    return Section("Training", "Does the training matter?", intro, blocks)


def _rules(findings: Findings, group: Group, tested: Sequence[RuleTest]) -> Sheet:
    names, fit = findings.names, group.first.fit
    by_rule = group_by(tested, lambda found: found.rule)
    run = {rule: own for rule, own in by_rule.items() if own[0].difference}
    rows: list[SourceRow] = [
        (
            fit,
            {"rule": f"{rule.number}. {rule.claim}", "compared": own[0].compared}
            | _cells(findings, own),
        )
        for rule, own in run.items()
    ]
    caption = f"{RULES} With {names.controls(group.first.draw)}."
    if never := [f"{rule.number} needs {rule.needs}" for rule in by_rule if rule not in run]:
        caption += f" Never run: {'; '.join(never)}."
    name = f"rules {names.key(fit)} {names.draw(group.first.draw)}"
    return sheet_of(findings, name, caption, rows, labels=1)


def _cells(findings: Findings, tested: Sequence[RuleTest]) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}
    for found in tested:
        measure = MEASURES[found.criterion]
        if found.difference:
            shown = found.difference * measure.scale(findings.units)
            cells[heading(measure.name, findings.units)] = Value.of(shown)
        cells[f"by {measure.title}"] = found.outcome
    return cells


def sweep_charts(findings: Findings, groups: Sequence[Group]) -> Iterator[Chart]:
    """Yield a chart for each factor that varies, for groups of one data set and representation."""
    controlled = [group for group in groups if group.first.unit]
    largest, looks = max(groups, key=lambda group: len(group.members)), _looks(groups)

    def panels(own: Sequence[Group], factor: Factor, *measures: str) -> list[Panel]:
        return [p for group in own for p in _panels(findings, group, factor, measures, looks)]

    criteria = ("t_acc", "t_ent", "f_acc", "f_ent") if controlled else ()
    for group in controlled or [largest]:
        if found := panels([group], "budget", "acc", "loss", *criteria):
            controls = findings.names.controls(group.first.draw)
            caption = f"Test scores against the step budget, with {controls}. {TUNED}"
            yield _chart(findings, group, "budget", caption, found, controls)
    factors: tuple[Factor, ...] = ("decay", "rate")
    for factor in factors:
        if found := panels(controlled, factor, "t_acc", "f_ent"):
            caption = f"Criteria against the {_AXES[factor]}."
            if factor == "decay":
                caption += f" {TUNED}"
            yield _chart(findings, largest, factor, caption, found)
    plain = is_fasttext(largest.first.fit.representation) or not controlled
    if plain and (found := panels([largest], "rate", "acc", "loss")):
        caption = "Test accuracy and loss against the learning rate."
        yield _chart(findings, largest, "scores", caption, found)


def scatter_chart(findings: Findings, groups: Sequence[Group]) -> Chart:
    """Chart selectivity against information gain, for groups of one data set and representation."""
    units, looks, panels = findings.units, _looks(groups), []
    for group in groups:
        series = [
            Series.exact(
                shape_name(shape),
                looks[shape]._replace(dashes=None),
                [member.test["t_acc"] for member in own],
                [member.test["f_ent"] * MEASURES["f_ent"].scale(units) for member in own],
            )
            for shape, own in group_by(group.members, _shape).items()
        ]
        inflated = any(m.inflated(name) for m in group.members for name in ("t_acc", "f_ent"))
        title = findings.names.controls(group.first.draw) + (INFLATED if inflated else "")
        panels.append(Panel(title, heading("t_acc", units), heading("f_ent", units), {}, series))
    caption = "Selectivity against information gain on test, with a point for each setting."
    return _chart(findings, groups[0], "scatter", caption, panels)


def is_the_papers(fit: Fit) -> bool:
    """Return whether a fit probes part of speech in a treebank of one of the paper's languages."""
    data = fit.data
    return data.corpus == "ud" and data.lang in LANGUAGES and data.target in ("upos", "spacy_pos")


def undrawn(found: Sequence[Chart]) -> dict[str, str]:
    """Return the commands that give the missing figures, if the results retrace the paper."""
    numbers = {chart.number for chart in found if chart.number}
    missing = sorted(set(EXPERIMENTS) - numbers) if len(numbers) >= RETRACING else []
    commands = group_by(missing, lambda n: f"python train.py -m experiment={EXPERIMENTS[n]}")
    return {
        command: f"{'Figures' if len(own) > 1 else 'Figure'} {runs(own)}"
        for command, own in commands.items()
    }


def is_fasttext(vectors: Representation) -> bool:
    named = re.search(r"fasttext|\.(bin|vec)$", vectors.encoder, re.IGNORECASE)
    return vectors.layer is None and bool(named)


def paper_number(kind: str, fit: Fit) -> int | None:
    if not is_the_papers(fit):
        return None
    if is_fasttext(fit.representation):
        return {"scores": 8, "rate": 9}.get(kind)
    language = LANGUAGES.index(fit.data.lang)
    numbers = {"budget": None if language else 1, "decay": 2 + language, "rate": 5 + language}
    return numbers.get(kind)


def _chart(
    findings: Findings, group: Group, kind: str, caption: str, panels: Sequence[Panel],
    suffix: str = "",
) -> Chart:  # fmt: skip
    names, fit = findings.names, group.first.fit
    source, number = names.source(group.first), paper_number(kind, fit)
    caption = f"{source}. {caption}"
    if number:
        caption += f" It corresponds to Figure {number} of Zhu and Rudzicz (2020)."
    name, remark = f"{kind} {names.key(fit)} {suffix}", model_labelled(names, [fit.data])
    return Chart(name, source, caption, panels, remark, number)


def _panels(
    findings: Findings, group: Group, factor: Factor, measures: Sequence[str],
    looks: dict[Probe, Look],
) -> Iterator[Panel]:  # fmt: skip
    """Yield a panel of each measure against the factor, or nothing if that does not vary."""
    if not (found := sweep(group, factor)):
        return
    values, units = found.values, findings.units
    logarithmic = factor == "rate" and values[0] > 0
    places = {v: log10(v) if logarithmic else float(values.index(v)) for v in values}
    ticks = {place: _tick(value, factor) for value, place in places.items()}
    for name in measures:
        series = [
            Series(
                shape_name(probe),
                looks[probe],
                [places[value] for value in sorted(line)],
                [line[value].shown(name, units) for value in sorted(line)],
            )
            for probe, line in found.lines.items()
        ]
        inflated = any(m.inflated(name) for line in found.lines.values() for m in line.values())
        title = findings.names.controls(group.first.draw) if MEASURES[name].control else "probing"
        axis = f"{_AXES[factor]} ({found.fixed})"
        mark = INFLATED if inflated else ""
        yield Panel(title + mark, axis, heading(name, units), ticks, series)


def _shape(member: Measured) -> Probe:
    return replace(member.fit.probe, strength=None)


def _looks(groups: Sequence[Group]) -> dict[Probe, Look]:
    """Give each probe shape a colour and a marker. Dashes and hollow markers tell its depth."""
    shapes = dict.fromkeys(_shape(member) for group in groups for member in group.members)
    return {shape: Look.of(at, max(shape.layers - 1, 0)) for at, shape in enumerate(shapes)}


def _tick(value: float, factor: Factor) -> str:
    if factor == "budget":
        return "∞" if value == inf else f"{value / 1000:g}k" if value >= 1000 else f"{value:g}"
    if 0 < value < 0.01:
        return re.sub(r"\.?0*e-0?", "e-", f"{value:.2e}")
    return f"{value:g}"
