"""A scan's findings as DataFrames."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from probing.core.solvers import SOLVERS
from probing.findings.intervals import Estimate
from probing.findings.mistakes import Mistake, heaviest, worst
from probing.findings.tables import Row, estimate_columns
from probing.scanning.findings import Findings, LayerScores
from probing.scanning.judged import Judged

MOST_PROBABILITIES = 20  # classes that each get a column


def layers(found: Findings) -> pd.DataFrame:
    def row(layer: LayerScores) -> Row:
        strength = SOLVERS[layer.fit.probe.solver].strength
        return (
            ({"model": layer.model} if layer.model else {})
            | {"layer": layer.key, **_columns(layer.judged.estimates)}
            | ({strength: layer.fit.probe.strength} if strength else {})
            | {"best": layer is found.best, "clearly_worse": found.clearly_worse(layer)}
        )

    return pd.DataFrame(map(row, found.layers))


def baselines(found: Findings) -> pd.DataFrame:
    """`difference` is the best layer's information less the baseline's."""
    return pd.DataFrame(
        {"baseline": name, **_columns(judged.estimates)}
        | estimate_columns("difference", found.lead(judged))
        | estimate_columns(f"{found.score}_difference", found.lead(judged, found.score))
        | {"clearly_worse": found.lead(judged).low > 0}
        for name, judged in found.baselines.items()
    )


def erasure(found: Findings) -> pd.DataFrame:
    """`difference` is the erased vectors' information less these vectors', at the same layer.

    The rows with the layer "best" are of the whole scans, each with its own choice of layer.
    """
    rows = []
    for name, rival in found.unerased.items():
        pairs: list[tuple[Row, Judged, Judged]] = [({"layer": "best"}, found.test, rival.test)]
        for ours, theirs in zip(found.layers, rival.layers, strict=True):
            place = {"layer": ours.key} | ({"model": ours.model} if ours.model else {})
            pairs.append((place, ours.judged, theirs.judged))
        rows += [
            {"vectors": name, **place, **_columns(theirs.estimates)}
            | estimate_columns("difference", ours.minus(theirs, "information"))
            | estimate_columns(f"{found.score}_difference", ours.minus(theirs, found.score))
            for place, ours, theirs in pairs
        ]
    return pd.DataFrame(rows)


def transfer(found: Findings) -> pd.DataFrame:
    return pd.DataFrame(
        {"set": name, "verdict": each.verdict, "rows": len(each.judged.groups)}
        | _columns(each.judged.estimates)
        for name, each in found.transfer.items()
    )


def confusion(found: Findings) -> dict[tuple[str, str], float]:
    names = found.design.examples.classes
    return {(names[label], names[guess]): n for label, guess, n in found.test.scores[0].confusion}


def mistakes(found: Findings, most: int) -> list[Mistake]:
    """Without texts, an example goes by its row."""
    examples, (run,) = found.design.examples, found.test.runs
    rows = examples.rows[found.design.tested, 0].tolist()
    names = range(found.rows.total) if found.index is None else found.index
    texts = (f"row {names[row]}" if found.texts is None else found.texts[row] for row in rows)
    return worst(found.test.objective, run.predictions, run.losses, examples.classes, texts, most)


def predictions(found: Findings) -> pd.DataFrame:
    """The tested rows, in the caller's order and under the caller's index."""
    examples, tested, (run,) = found.design.examples, found.design.tested, found.test.runs
    rows, classes = examples.rows[tested, 0], found.rows.classes
    outputs, labels = run.predictions.outputs.astype(np.float64), run.predictions.labels
    columns: dict[str, Any] = {"row": rows}
    if found.texts is not None:
        columns["text"] = [found.texts[row] for row in rows]
    further: dict[str, Any] = {}
    objective = found.test.objective
    if (chances := objective.probabilities(outputs)) is not None:
        for kind, values in (("label", labels), ("prediction", objective.guesses(outputs))):
            columns[kind] = objective.named(values, classes)
        columns |= {"probability": chances.max(1)} if labels.ndim == 1 else {}
        if len(classes) <= MOST_PROBABILITIES:
            further = {f"p_{n}": own for n, own in zip(examples.classes, chances.T, strict=True)}
    else:
        for kind, values in (("label", labels), ("prediction", outputs)):
            names = [f"{kind}_{name}" for name in classes] if len(classes) > 1 else [kind]
            columns |= dict(zip(names, values.T, strict=True))
    columns["loss"] = run.losses
    if found.attention:
        columns["top_token"], columns["top_weight"] = zip(
            *map(heaviest, found.attention), strict=True
        )
        further["attention"] = [[(t, round(w, 4)) for t, w in row] for row in found.attention]
    if len(found.design.rounds) > 1:
        columns["fold"] = examples.parts()[tested]
    table = pd.DataFrame(columns | further).sort_values("row")
    return table.set_axis(
        table["row"].to_numpy() if found.index is None else found.index[table["row"]]
    )


def weighed_most(found: Findings, most: int) -> list[tuple[str, int]]:
    """Tokens, and how many rows each is the heaviest of."""
    return Counter(token for token, _ in map(heaviest, found.attention)).most_common(most)


def _columns(estimates: Mapping[str, Estimate]) -> Row:
    return {
        k: v for name, each in estimates.items() for k, v in estimate_columns(name, each).items()
    }
