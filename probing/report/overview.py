"""The answer in one table, with a row for each data set and model."""

from collections.abc import Sequence
from dataclasses import replace
from math import nan
from statistics import fmean

from probing.core.measures import per_nat
from probing.findings.findings import Findings
from probing.findings.measured import Measured
from probing.findings.names import recipe_name
from probing.findings.scores import value
from probing.findings.standings import Standing, by_data, has_layers, layer_of, main_score, trained
from probing.findings.text import BLANK, heading, runs, with_ties
from probing.report.notes import model_labelled
from probing.report.paper.equations import true_information, truth_of
from probing.report.sheet import Cell, Sheet, Value


def overview(findings: Findings, *, compact: bool = True) -> Sheet:
    names, units, standings = findings.names, findings.units, findings.standings
    if compact:  # the account of a transfer study has its scores on other data
        standings = [row for row in standings if not row.data.tested_on] or standings
    scores = [*dict.fromkeys(row.score for row in standings), "information"]
    layered, unit = has_layers(standings), easiest_control(standings)
    doubtful = len(standings) > 1 and not all(row.decodable for row in trained(standings))

    def cells(row: Standing) -> dict[str, Cell]:
        layer = with_ties(layer_of(row.best), [layer_of(member) for member in row.ties])
        layer = f"only {layer}" if layered and len(row.curve) == 1 and layer != BLANK else layer
        warned = [at for at, each in enumerate(findings.cautions, 1) if each.concerns(row)]
        numeric = [] if row.baselines else row.controlled  # which have no accuracies to show
        random = (_of_random_vectors(member) for member in numeric if member.setting.unit == unit)
        true = true_information(truth) if (truth := truth_of(row.best, "probing")) else nan
        return {
            "data": names.short[row.data],
            "model": names.model[row.model],
            "best layer" if layered else "layer": layer,
            "probe": recipe_name(row.best.fit),
            **{heading(name, units): Value.of(row.best.shown(name, units)) for name in scores},
            "true information": Value(true * per_nat(units)),
            f"random vectors ({units})": Value(next(random, nan) * per_nat(units)),
            **{name: Value(score) for name, score in baselines(row, unit).items()},
            "verdict": row.verdict if doubtful and not row.is_baseline else BLANK,
            "warning": runs(warned),
        }

    chosen = "layer and probe" if layered else "probe"
    tied = any(row.ties for row in standings)
    caption = [
        f"The best {chosen} by {names.dev_loss}, with test scores [95% interval].",
        names.target and f"Labels: {names.target}.",
        "The layers after “or” are not clearly worse." if tied else "",
        unit and f"Controls: {unit}.",
    ]
    sheet = Sheet.of(list(map(cells, standings)), 2, " ".join(filter(None, caption)), "overview")
    sheet = replace(sheet, remark=model_labelled(names), page_only=["warning"])
    return sheet.compact() if compact else sheet.trimmed()


def baselines(row: Standing, unit: str | None) -> dict[str, float]:
    """Return the scores that the probe's is set against; NaN for those that this row lacks."""
    if row.scanned:  # a scan has too many for a column each
        return {"strongest baseline": max(row.rivals.values()) if row.scanned.baselines else nan}
    found = dict.fromkeys(("majority class", "form lookup"), nan) | row.baselines
    member = next((m for m in row.controlled if m.setting.unit == unit), None)
    found["control task"] = control_score(member) if member else nan
    if member and row.score != "acc":  # else the form lookup tells what the words alone give
        found["random vectors"] = control_score(member, "control_function")
    return found


def easiest_control(standings: Sequence[Standing]) -> str | None:
    """Return the unit of the controls whose random vectors hold the most information."""
    found = [member for row in standings for member in row.controlled]
    return max(found, key=_of_random_vectors).setting.unit if found else None


def control_score(member: Measured, task: str = "control_task") -> float:
    """Return a control's score in the probe's main measure, or NaN if it has none."""
    found = [value(scores, main_score(member.test)) for scores in member.test_scores(task)]
    return fmean([nan if each is None else each for each in found] or [nan])


def _of_random_vectors(member: Measured) -> float:
    """Return the information that the control function's random vectors hold."""
    return -member.excess("f_ent")


def row_name(row: Standing, findings: Findings) -> str:
    """Name a row by its data set, its model or both: whichever differ between the rows."""
    names, rows = findings.names, findings.standings
    parts = [names.short[row.data]] if len(by_data(rows)) > 1 else []
    if len({each.model for each in rows}) > 1 or not parts:
        parts.append(names.model[row.model])
    return ", ".join(parts)
