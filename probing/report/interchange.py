"""An interchange as it is told: how far swapping a direction moves the answer, layer by layer."""

from collections.abc import Iterator, Sequence
from math import nan

from probing.core.interventions import DIFFERENCE
from probing.findings.interchanges import MOST_LOST, Cell, Swaps
from probing.findings.names import Names
from probing.findings.text import capital, count, joined, layer_runs, percent, with_interval
from probing.grouping import group_by
from probing.report.account import Account
from probing.report.chart import GREY, Chart, Look, Panel, Series
from probing.report.sheet import Cell as Entry
from probing.report.sheet import Sheet, Value

DIRECTIONS = {
    "probe": "the probe's direction",
    "means": "the difference of means",
    "trained": "the trained direction",
    "given": "your probe's direction",
}


def account(swaps: Swaps, names: Names) -> Account:
    model = names.model[swaps.model] + names.on(swaps.data)
    sentences = [_verdict(swaps, model), *_findings(swaps)]
    return Account(model, sentences, _sheet(swaps), _chart(swaps, model), [], _method(swaps, model))


def _token(cell: Cell) -> str:
    position = cell.recipe.position
    known = {DIFFERENCE: "the token that differs", "-1": "the last token", "0": "the first token"}
    return known.get(position, f"position {position}")


def _direction(cell: Cell) -> str:
    return DIRECTIONS[str(cell.recipe.direction)]


def _layers(cells: Sequence[Cell]) -> str:
    return layer_runs(sorted({cell.layer for cell in cells}))


def _where(cells: Sequence[Cell]) -> str:
    by_token = group_by(cells, _token).items()
    return ", and ".join(f"at {token} in {_layers(own)}" for token, own in by_token)


def _verdict(swaps: Swaps, model: str) -> str:
    cells = swaps.cells
    if used := [cell for cell in cells if swaps.used(cell)]:
        p = max(swaps.p_values[cell] for cell in used)
        allowing = f", allowing for all {len(cells)} tried" if cells[1:] else ""
        return (
            f"{model} uses what the pairs differ in: swapping it moves the answer towards the "
            f"source's {_where(used)} (p {'≤' if used[1:] else '='} {p:.2g}{allowing})."
        )
    if not any(cell.decodable for cell in cells):
        return (
            f"No verdict on whether {model} uses the label: no linear probe finds it there. If the "
            "bases do not all have one label, give labels."
        )
    not_shown = f"{model} is not shown to use the label"
    if all(cell.gap.high < 0 for cell in cells):
        return (
            f"{not_shown}: it answers the wrong way round. Check that the base's answer is first."
        )
    if not any(cell.gap.low > 0 for cell in cells):
        return f"{not_shown}: its answers to base and source do not clearly differ."
    return f"{not_shown}: no direction of it moves the answer clearly more than the controls do."


def _findings(swaps: Swaps) -> Iterator[str]:
    cells, last = swaps.cells, swaps.cells[-1]
    pairs = count(sum(last.swapped.counts), "test pair")
    yield (
        f"The answer is measured as the {last.swapped.answer}. Over {pairs}, the source's lies "
        f"{with_interval(last.gap, 2)} above the base's."
    )
    judged = [cell for cell in cells if cell.decodable and cell.gap.low > 0]
    for token, own in group_by(judged, _token).items():
        top = max([c for c in own if swaps.used(c)] or own, key=lambda cell: cell.share.value)
        yield (
            f"At {token}, {_direction(top)} moves it furthest at layer {top.layer}: "
            f"{percent(top.share)} of the way. The whole vector moves it "
            f"{100 * top.ceiling.value:z.0f}%, and the controls at most "
            f"{100 * max(top.control_shares):z.0f}%."
        )
    if trained := [cell for cell in judged if cell.swapped.task_sums]:
        most = max(cell.task_share.value for cell in trained)
        yield f"Trained to move arbitrary tokens, a direction gets up to {most:z.0%} as far."
    if strays := [cell for cell in judged if cell.strays and cell.moves]:
        yield (
            f"{capital(_where(strays))}, the trained direction moves the answer but tells the "
            "labels apart much worse than a probe does. It may be that of something else."
        )
    used = [cell for cell in cells if swaps.used(cell)]
    if beyond := [cell for cell in used if cell.share.low > cell.ceiling.high + 0.1]:
        yield (
            f"{capital(_where(beyond))}, a direction moves the answer further than the whole "
            "vector does. It may then act through a path that these inputs leave idle."
        )
    if used:
        yield "That is the label only if the pairs differ in nothing else that goes with it."


def _sheet(swaps: Swaps) -> Sheet:
    def entries(cell: Cell) -> dict[str, Entry]:
        flipped = cell.swapped.flipped
        return {
            "token": _token(cell).removeprefix("the "),
            "direction": str(cell.recipe.direction),
            "layer": str(cell.layer),
            "verdict": swaps.verdict(cell) if cell.decodable else "not decodable",
            "% of the way": Value.of(cell.share * 100, digits=0),
            "whole vector": Value(100 * cell.ceiling.value, digits=0),
            "controls' most": Value(100 * max(cell.control_shares), digits=0),
            "control task": Value(100 * cell.task_share.value, digits=0),
            "% flipped": Value(nan if flipped is None else 100 * flipped, digits=0),
            "p": Value(swaps.p_values[cell]),
        }

    caption = (
        "How far a swap moves the base's answer towards the source's, on test [95% interval]. "
        "“Used” takes p of at most 0.05, and a clear shift by the direction and the whole vector."
    )
    if any(cell.swapped.flipped is not None for cell in swaps.cells):
        caption += (
            " “% flipped” is the share that then prefer the source's answer, of the pairs that the "
            "model gets right."
        )
    return Sheet.of([*map(entries, swaps.cells)], 3, caption, "interchange").compact()


def _chart(swaps: Swaps, model: str) -> Chart:
    panels = []
    for token, own in group_by(swaps.cells, _token).items():
        by_layer = dict(sorted(group_by(own, lambda cell: float(cell.layer)).items()))
        x, cells = list(by_layer), list(by_layer.values())
        most = (100 * max(max(cell.control_shares) for cell in each) for each in cells)
        whole = (100 * each[0].ceiling.value for each in cells)
        series = [
            Series.exact("the whole vector", Look("#000000", "", (4, 2)), x, whole),
            Series.exact("controls' most", Look(GREY, "v", (1, 1.5), hollow=True), x, most),
        ]
        for at, name in enumerate(DIRECTIONS.values()):
            if line := [cell for cell in own if _direction(cell) == name]:
                layers, shares = [float(c.layer) for c in line], [c.share * 100 for c in line]
                series.append(Series(name, Look.of(at), layers, shares))
                if line[0].swapped.task_sums:
                    tasks = (100 * cell.task_share.value for cell in line)
                    series.append(Series.exact("its control task", Look.of(at, 1), layers, tasks))
        ticks = {at: f"{at:.0f}" for at in x}
        panels.append(Panel(capital(token), "layer", "% of the way to the source", ticks, series))
    return Chart("interchange", model, "How far each swap moves the answer, on test.", panels)


def _method(swaps: Swaps, model: str) -> str:
    cells, summary = swaps.cells, swaps.cells[0].result.summary
    train, test = (sum(part.label_counts) // 2 for part in (summary.train, summary.test))
    said = (
        f"At {_layers(cells)} of {model}, and at {joined(map(_token, cells))}, we gave each base "
        f"input its source's value along {joined(map(_direction, cells))}, and measured the "
        f"{cells[-1].swapped.answer}. Directions came from {train:,} training pairs unless they "
        f"were given, and were scored on {test:,} others. Each of {cells[0].recipe.draws} controls "
        "was the direction of labels that a random readout of the vectors gives, with its swap "
        "scaled to the same size. The p-values rank the shift among the controls', and allow for "
        "all that was tried by step-down max-T (Westfall and Young 1993)."
    )
    if tasks := max(len(cell.swapped.task_sums) for cell in cells):
        said += (
            " The trained direction was found by distributed alignment search (Geiger et al. "
            f"2024). It also had to beat the mean of {tasks} directions that were trained in the "
            "same way to move arbitrary tokens, by a paired t-test with Bonferroni's correction, "
            f"and to classify the test texts with an accuracy within {MOST_LOST:g} of a probe's."
        )
    return said
