"""A scan's held-out predictions as tables, in the caller's order and terms."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from probing.core.algebra import highest_by_group
from probing.core.contrasts import credits
from probing.core.examples import Floats, Ints
from probing.core.objectives import OBJECTIVES, Predictions
from probing.corpus.dataset import Dataset
from probing.engine.scanner import Scanner
from probing.findings.mistakes import Mistake, heaviest
from probing.findings.scans import transfer_key
from probing.grouping import group_by

MOST_PROBABILITIES = 20  # classes that each get a column
WORST = 15  # examples that a report shows


def transfer_predictions(scanner: Scanner, dataset: Dataset) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the probe's predictions for each transfer set, under that set's key in the findings."""
    for other, (vectors, _) in zip(scanner.question.transfer, scanner.transfer_inputs, strict=True):
        outputs = scanner.probe.outputs(vectors)
        scored, losses, _ = scanner.scorer.predicted(other, outputs, scanner.answer[1])
        key = transfer_key(scanner.question.answer.key, other.name)
        if other.items is not None:
            yield key, _by_pair(scored, losses, other.texts)
            continue
        classes = (*dataset.rows.classes, *other.classes[len(dataset.rows.classes) :])
        shown = {"row": other.rows} | ({"text": list(other.texts)} if other.texts else {})
        columns, further = _prediction_columns(dataset, scored, classes, other.classes)
        table = pd.DataFrame(shown | columns | {"loss": losses} | further, other.rows)
        yield key, table


def _prediction_columns(
    dataset: Dataset, scored: Predictions, classes: Sequence[Any], names: Sequence[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the columns of labels and predictions, and those of each class's probability."""
    objective, outputs = OBJECTIVES[dataset.data.objective], scored.outputs.astype(np.float64)
    columns: dict[str, Any] = {}
    if (chances := objective.probabilities(outputs)) is None:
        for kind, shown in ("label", scored.labels), ("prediction", outputs):
            headings = [f"{kind}_{name}" for name in classes] if len(classes) > 1 else [kind]
            columns |= dict(zip(headings, shown.T, strict=True))
        return columns, {}
    for kind, shown in ("label", scored.labels), ("prediction", objective.guesses(outputs)):
        columns[kind] = objective.named(shown, classes)
    if objective.exclusive:
        columns["probability"] = chances.max(1)
    each = {f"p_{name}": own for name, own in zip(names, chances.T, strict=True)}
    return columns, each if len(classes) <= MOST_PROBABILITIES else {}


def predictions_table(scanner: Scanner, dataset: Dataset, index: Any) -> pd.DataFrame:
    """Return the tested rows, in the caller's order and under the caller's index."""
    if dataset.data.contrast:
        return _pairs_table(scanner, dataset, index)
    examples, tested, found = dataset.examples, scanner.design.tested, scanner.answer[1]
    columns: dict[str, Any] = {"row": examples.rows[tested, 0]}
    if texts := scanner.question.texts:
        columns["text"] = [texts[at] for at in tested]
    scored, rows = Predictions(found.outputs, examples.labels[tested]), dataset.rows
    own, further = _prediction_columns(dataset, scored, rows.classes, examples.classes)
    columns |= own
    if said := scanner.model_answer:
        for name, answer in ("model_answer", said.raw), ("calibrated_answer", said.calibrated):
            theirs = _prediction_columns(
                dataset, Predictions(answer.outputs, scored.labels), rows.classes, examples.classes
            )[0]
            columns[name], further[f"{name}_probability"] = (
                theirs["prediction"],
                theirs["probability"],
            )
    if len(rows.group_names) < len(rows.kept):
        groups = rows.group[rows.kept.searchsorted(columns["row"])]
        further["group"] = [rows.group_names[at] for at in groups]
    columns["loss"] = found.losses
    if attention := scanner.attention:
        columns["top_token"], columns["top_weight"] = zip(*map(heaviest, attention), strict=True)
        further["attention"] = [[(t, round(w, 4)) for t, w in row] for row in attention]
    if dataset.data.tests_folds:
        columns["fold"] = examples.parts()[tested]
    table = pd.DataFrame(columns | further).sort_values("row")
    return table.set_axis(table["row"].to_numpy() if index is None else index[table["row"]])


def worst_examples(scanner: Scanner, dataset: Dataset, index: Any) -> list[Mistake]:
    """Return the errors with the highest loss. Without texts, an example goes by its row."""
    names, texts = range(dataset.rows.total) if index is None else index, scanner.question.texts
    rows, tested = dataset.examples.given_rows, scanner.design.tested
    assert rows is not None
    return scanner.mistakes(
        (texts[at] if texts else f"row {names[rows[at]]}" for at in tested), WORST
    )


def _pairs_table(scanner: Scanner, dataset: Dataset, index: Any) -> pd.DataFrame:
    """Return a row for each tested pair, with the probe's preference and the model's own."""
    examples, tested, found = dataset.examples, scanner.design.tested, scanner.answer[1]
    assert examples.items is not None
    texts, items, labels = scanner.question.texts, examples.items[tested], examples.labels[tested]
    scored = Predictions(found.outputs, labels, items=items)
    table = _by_pair(scored, found.losses, [texts[at] for at in tested] if texts else None)
    if said := scanner.model_answer:
        right, margins = _preferences(said.given[tested, 0], labels, items)
        table.insert(table.columns.get_loc("loss"), "model_right", right)  # type: ignore[arg-type]
        table.insert(table.columns.get_loc("loss"), "model_margin", margins)  # type: ignore[arg-type]
        table["model_log_p"] = said.given[tested[labels == 1], 0]
    if dataset.data.tests_folds:
        table["fold"] = examples.parts()[tested[labels == 1]]
    return table.sort_values("row").pipe(lambda own: own.set_axis(index[own["row"]]))


def _by_pair(scored: Predictions, losses: Floats, texts: Sequence[str] | None) -> pd.DataFrame:
    assert scored.items is not None
    by_item = group_by(range(len(losses)), scored.items.tolist().__getitem__)
    columns: dict[str, Any] = {"row": [*by_item]}
    for place in range(max(map(len, by_item.values()))) if texts else ():
        name = ("good", "bad")[place] if place < 2 else f"bad_{place}"
        columns[name] = [
            str((texts or [])[own[place]]) if place < len(own) else "" for own in by_item.values()
        ]
    odds = np.diff(scored.outputs.astype(np.float64))[:, 0]
    right, margins = _preferences(odds, scored.labels, scored.items)
    # A pair's rows have opposite log odds, so half their difference is the good one's own.
    columns |= {"probe_right": right, "probe_margin": margins / 2}
    return pd.DataFrame(columns | {"loss": [losses[own].mean() for own in by_item.values()]})


def _preferences(scores: Floats, labels: Ints, items: Ints) -> tuple[Floats, Floats]:
    """Return each item's credit, and its good text's lead over the best of the others."""
    best = highest_by_group(np.where(labels == 0, scores, -np.inf), items)
    return credits(scores, labels, items)[labels == 1], (scores - best[items])[labels == 1]
