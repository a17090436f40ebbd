"""The figures and tables that both `scan` and the stored results give."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isfinite, nan

from probing.core.measures import LossUnit, per_nat
from probing.findings.intervals import UNKNOWN, Estimate
from probing.findings.mistakes import Mistake
from probing.findings.scans import CALIBRATED_ANSWER, MODEL_ANSWER, OWN_ANSWERS
from probing.findings.text import clipped, heading, number
from probing.report.chart import (
    BEST,
    COLOURS,
    DASHES,
    GREY,
    Chart,
    Look,
    Matrix,
    Panel,
    Series,
    Tile,
)
from probing.report.document import Block, Fold
from probing.report.sheet import TIED, Cell, Sheet, Value

Scores = Mapping[str, Estimate]  # by measure, in the reader's units
Confusion = Mapping[tuple[str, str], float]  # examples, by label and prediction

LONGEST_TEXT = 300  # characters of a text that are shown
MOST_CLASSES = 20  # of a figure
MOST_LABELS = 50  # of a table; confusion.csv has all
# How far below the curves the highest baseline, and any other, is still drawn, in multiples of the
# curves' own range. From further away it would flatten them.
FAR, NEAR = 2.5, 0.6
_BOTTOMLESS = "information", "r2", "t_ent", "f_ent", "conditional_bits"
LEVELS = [
    Look(colour, "", DASHES[at])
    for colour, at in (
        (GREY, 3),
        (COLOURS[10], 2),
        (COLOURS[7], 4),
        (COLOURS[8], 5),
        (COLOURS[9], 1),
    )
]


@dataclass(frozen=True)
class Curve:
    """One model's scores by layer. A model without layers has the one key None."""

    label: str
    scores: Mapping[Hashable, Scores]
    best: Hashable = ()  # the key to mark, if any
    ties: Collection[Hashable] = ()
    twin: str = ""  # for an untrained model, the label of the trained one


def curves_panel(
    curves: Sequence[Curve], name: str, baselines: Mapping[str, float], units: LossUnit,
    title: str = "", looks: Mapping[str, Look] | None = None,
) -> Panel:  # fmt: skip
    keys = _layers(curves)
    numbered = all(isinstance(key, int) for key in keys)
    places = {k: float(k if numbered and isinstance(k, int) else at) for at, k in enumerate(keys)}
    looks, series = looks or curve_looks(curves), []
    for curve in curves:
        x = [places[key] for key in curve.scores if key is not None]
        y = [scores.get(name, UNKNOWN) for scores in curve.scores.values()]
        look = looks[curve.label]
        series.append(Series(curve.label, look if x else look._replace(marker=""), x, y))
    ends = [end for s in series for y in s.y for end in (y.low, y.value, y.high) if isfinite(end)]
    least, most, hidden = min(ends, default=0), max(ends, default=0), []
    for at, (label, value) in enumerate(baselines.items()):
        if label.startswith(OWN_ANSWERS):  # which a reader must see, however far off it lies
            dashes = DASHES[{MODEL_ANSWER: 0, CALIBRATED_ANSWER: 1}.get(label, 2 + at % 4)]
            series.append(Series.exact(label, Look("#000000", "", dashes), [], [value]))
            continue
        reach = FAR if value == max(baselines.values()) else NEAR
        if value < least - reach * (most - least):
            if value:
                hidden.append(f"{label} {number(value, 2)}")
        elif isfinite(value):
            series.append(Series.exact(label, LEVELS[at % len(LEVELS)], [], [value]))
    own = (curve for curve in curves if curve.best in places and not curve.twin)
    if marked := [curve for curve in own if name in curve.scores[curve.best]]:
        peaks = (curve.scores[curve.best][name].value for curve in marked)
        series.append(Series.exact("best layer", BEST, [places[c.best] for c in marked], peaks))
    ticks, score = {place: str(key) for key, place in places.items()}, heading(name, units)
    note = f"Below the axis of {title or score}: {', '.join(hidden)}." if hidden else ""
    return Panel(title, "layer", score, ticks, series, note=note, bottomless=name in _BOTTOMLESS)


def curve_looks(curves: Sequence[Curve]) -> dict[str, Look]:
    """Return each curve's look. An untrained model has its twin's colour, dashed and hollow."""
    families = list(dict.fromkeys(curve.twin or curve.label for curve in curves))
    looks, twins = {}, Counter[str]()
    for curve in curves:
        if curve.label not in looks:
            twins[curve.twin] += 1
            variant = twins[curve.twin] if curve.twin else 0
            looks[curve.label] = Look.of(families.index(curve.twin or curve.label), variant)
    return looks


def dots_panel(
    rows: Mapping[str, Scores], name: str, baselines: Mapping[str, Sequence[float]],
    units: LossUnit, label: str = "probe",
) -> Panel:  # fmt: skip
    """Return a panel with a row for each of a few scores. A baseline has a value for each row."""
    x, y = list(map(float, range(len(rows)))), [row.get(name, UNKNOWN) for row in rows.values()]
    series = [Series(label, Look.of(0)._replace(dashes=None), x, y)]
    series += [
        Series.exact(baseline, Look(GREY, "sD^v"[at % 4], None, hollow=True), x, values)
        for at, (baseline, values) in enumerate(baselines.items())
        if any(map(isfinite, values))
    ]
    return Panel(
        "",
        "",
        heading(name, units),
        dict(zip(x, rows, strict=True)),
        series,
        True,
        bottomless=name in _BOTTOMLESS,
    )


def layer_by_model(curves: Sequence[Curve], score: str, about: str, name: str) -> Sheet:
    def cell(curve: Curve, key: Hashable) -> Value:
        found = curve.scores.get(key, {}).get(score, UNKNOWN)
        return Value.of(found, TIED if key in curve.ties else "", best=key == curve.best)

    rows: list[list[Cell]] = [[str(k), *(cell(c, k) for c in curves)] for k in _layers(curves)]
    caption = f"{about} by layer [95% interval]. The best layer, by loss, is in bold."
    return Sheet(["layer", *(curve.label for curve in curves)], rows, 1, caption, name).trimmed()


def confusion_blocks(cells: Confusion, about: str, name: str, remark: str = "") -> list[Block]:
    labels = len({label for label, _ in cells})
    caption = f"{about}: what each label is taken for on test, from the commonest down."
    if labels > MOST_CLASSES:
        caption += f" These are the first {MOST_CLASSES} of {labels:,}."
    chart = Chart(f"confusion {name}", about, caption, _confusion_panels(cells), remark)
    table = replace(_label_scores(cells, about, f"scores_by_label {name}"), remark=remark)
    return [chart, Fold("Scores by label, as a table", [table])]


def _confusion_panels(cells: Confusion) -> list[Matrix | Panel]:
    """Return panels of what the commonest labels are taken for, and their precision and recall."""
    if not (scores := _by_label(cells)):
        return []
    shown = [label for label, own in scores.items() if own["examples"]][:MOST_CLASSES]
    at = {label: index for index, label in enumerate(shown)}
    shares = defaultdict[tuple[int, int], float](float)
    for (label, guess), n in cells.items():
        if label in at:
            shares[at[label], at.get(guess, len(shown))] += n / scores[label]["examples"]
    tiles = {
        place: Tile(share, share**0.5, f"{100 * share:.0f}" if share >= 0.005 else "")
        for place, share in shares.items()
    }
    columns = [*shown, "(others)"] if any(column == len(shown) for _, column in tiles) else shown
    x = list(map(float, at.values()))
    series = [
        Series.exact(n, Look.of(i, i)._replace(dashes=None), x, (scores[k][n] for k in shown))
        for i, n in enumerate(("recall", "precision"))
    ]
    return [
        Matrix("Per cent of each label's examples", "prediction", "label", shown, columns, tiles),
        Panel("Scores by label", "", "share", dict(zip(x, shown, strict=True)), series, True),
    ]


def _label_scores(cells: Confusion, about: str, name: str) -> Sheet:
    scores = _by_label(cells)
    rows = [
        {"label": label} | {n: Value(v, digits=0 if n == "examples" else 3) for n, v in own.items()}
        for label, own in list(scores.items())[:MOST_LABELS]
    ]
    caption = f"{about}: test scores by label."
    if len(scores) > len(rows):
        caption += f" These are the {MOST_LABELS} commonest of {len(scores):,}."
    return Sheet.of(rows, 1, caption, name)


def _by_label(cells: Confusion) -> dict[str, dict[str, float]]:
    """Return each label's count, precision, recall and F1, the commonest label first."""
    labels, guesses = dict[str, float](), dict[str, float]()
    for (label, guess), n in cells.items():
        labels[label], guesses[guess] = labels.get(label, 0) + n, guesses.get(guess, 0) + n
    scores = {}
    for label in sorted(labels | guesses, key=lambda label: -labels.get(label, 0)):
        right = cells.get((label, label), 0)
        true, said = labels.get(label, 0), guesses.get(label, 0)
        scores[label] = {
            "examples": true,
            "precision": right / said if said else nan,
            "recall": right / true if true else nan,
            "F1": 2 * right / (true + said),
        }
    return scores


def _layers(curves: Sequence[Curve]) -> list[Hashable]:
    keys = list(dict.fromkeys(key for curve in curves for key in curve.scores if key is not None))
    numbers = sorted(key for key in keys if isinstance(key, int))
    return list(numbers) if len(numbers) == len(keys) else keys


def mistakes_sheet(found: Sequence[Mistake], units: LossUnit, about: str, name: str) -> Sheet:
    scale = per_nat(units)
    rows = [
        (clipped(m.text, LONGEST_TEXT), m.label, m.prediction, Value(m.loss * scale, digits=2))
        for m in found
    ]
    caption = f"{about}: the wrong answers with the highest loss. Look for wrong labels among them."
    return Sheet(["example", "label", "prediction", f"loss ({units})"], rows, 1, caption, name)
