"""The sentences on what was chosen: the best layer and the best probe, and how sure each is."""

from collections.abc import Iterator, Sequence

from probing.core.measures import MEASURES, NEGLIGIBLE, per_nat
from probing.findings.findings import Findings
from probing.findings.names import recipe_name
from probing.findings.standings import Standing, layer_of
from probing.findings.text import (
    count,
    joined,
    layer_runs,
    number,
    some,
)
from probing.grouping import group_by
from probing.report.overview import row_name
from probing.report.verdict import compares_models

_MOST_EDGES = 3  # sentences on probes at the edge of their grid


def best_layer(row: Standing, findings: Findings) -> str:
    names, ties = findings.names, [layer_of(member) for member in row.ties]
    lead = f"On {names.short[row.data]}, the" if len(names.title) > 1 else "The"
    model = f" of {names.model[row.model]}" if compares_models(findings) else ""
    best = f"{lead} best layer{model} is {layer_of(row.best)}"
    if not row.decodable:
        return f"{best}, though it is not shown to hold the labels."
    rest = "every other is clearly worse"
    if ties:
        rest = f"{layer_runs(ties)} {'are' if ties[1:] else 'is'} not clearly worse"
    elif max(-gap.value for gap in row.behind.values()) < NEGLIGIBLE:
        rest += f", though by less than {NEGLIGIBLE * per_nat(findings.units):.2g} {findings.units}"
    return " ".join(filter(None, [f"{best}; {rest}.", why_not_worse(row), _flattery(row)]))


def why_not_worse(row: Standing) -> str:
    """Explain a layer that trails further than one that is clearly worse, and yet is not."""
    worse = [member for member in row.behind if member not in row.ties]
    if not (worse and row.ties):
        return ""
    nearest = max(worse, key=lambda member: row.behind[member].value)
    furthest = min(row.ties, key=lambda member: row.behind[member].value)
    if row.behind[furthest].value >= row.behind[nearest].value:
        return ""
    return (
        f"Layer {layer_of(furthest)} trails further than layer {layer_of(nearest)}, but its "
        "difference from the best varies more between examples, and so is less sure."
    )


def _flattery(row: Standing) -> str:
    """Explain why the best layer's own score is not the answer's, if a reader would notice."""
    own, whole = (each.test[row.score] for each in (row.peak, row.best))
    if not (row.scanned and row.data.tests_folds) or abs(own - whole) < NEGLIGIBLE / 2:
        return ""
    return (
        f"Each fold chose its own layer, so the {MEASURES[row.score].title} above "
        f"({number(whole)}) differs from that of layer {layer_of(row.peak)} alone ({number(own)}). "
        "Report the first, since only its choice was made without the rows that score it."
    )


def best_probe(rows: Sequence[Standing], findings: Findings) -> Iterator[str]:
    """Say which probe to use, for the models that were given the most settings."""
    if (most := max(row.settings for row in rows)) == 1:
        return
    tuned = [row for row in rows if row.settings == most]
    probe, *others = {recipe_name(row.best.fit) for row in tuned}
    useless = [row for row in tuned if row.best.test["information"] <= 0]
    if others:
        tried = ("up to " if len(tuned) < len(rows) else "") + count(most, "setting")
        said = f"Each row's probe has the lowest {findings.names.dev_loss} of {tried}"
    else:
        cases = group_by(tuned, lambda row: findings.names.model[row.model])
        where = joined(
            f"{model} on {joined(findings.names.short[row.data] for row in own)}"
            for model, own in cases.items()
        )
        lead = f"For {where}, the" if len(tuned) < len(rows) else "The"
        which = "best probe" if len(useless) == len(tuned) else "probe to use"
        why = f"of the {most:,} settings tried it has the lowest {findings.names.dev_loss}"
        said = f"{lead} {which} is “{probe}”: {why}"
    if not useless:
        yield f"{said}, so it extracts the most."
    else:
        named = _listed(useless, tuned, findings)
        only = f" for {named}" if len(useless) < len(tuned) else ""
        yield f"{said}. But on test it does no better than the prior{only}."
    yield from _at_the_edge([row for row in tuned if row not in useless], findings)


def _at_the_edge(rows: Sequence[Standing], findings: Findings) -> Iterator[str]:
    """Say where a better probe may lie outside the grid."""
    several = len(findings.standings) > 1
    for edges, own in [*group_by(rows, lambda row: (*row.edges,)).items()][:_MOST_EDGES]:
        if edges:
            which = f"For {_listed(own, rows, findings)}, that" if several else "That"
            yield f"{which} probe {joined(edges)}, so a wider grid may find a better one."


def _listed(rows: Sequence[Standing], among: Sequence[Standing], findings: Findings) -> str:
    """Name some rows, with semicolons between names that hold commas themselves."""
    alone = len({row.model for row in among}) == 1 < len(among)  # so its data name each row
    named = [findings.names.short[row.data] if alone else row_name(row, findings) for row in rows]
    return some(named) if any("," in name for name in named) else joined(named)
