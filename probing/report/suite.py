"""A suite of paradigms as it is told: one table, and one figure of phenomena by layers."""

from collections.abc import Iterator, Sequence
from math import nan

from probing.findings.names import Names
from probing.findings.scans import BAG_OF_WORDS, MODEL_ANSWER
from probing.findings.standings import Standing, layer_of
from probing.findings.text import BLANK, joined, number, some, span
from probing.report.account import Account
from probing.report.chart import Chart, Matrix, Tile
from probing.report.document import DECODABLE_ONLY
from probing.report.model_answer import (
    WORDS_TELL,
    against_chance,
    explained_by_length,
    model_of,
    telling_word,
    words_tell,
)
from probing.report.sheet import Cell, Sheet, Value

_SCORE = "pair_acc"
_MOST_NUMBERED = 16  # columns of a figure whose tiles have room for their numbers


def account(rows: Sequence[Standing], names: Names) -> Account:
    model = joined(map(model_of, rows))
    method = (
        f"Each of the {len(rows)} paradigms was scanned on its own, and its p-values were "
        f"multiplied by {rows[0].data.suite} (Bonferroni). The intervals are not corrected."
    )
    sentences = [*_sentences(rows, names, model)]
    return Account(
        model,
        sentences,
        _sheet(rows, names),
        _chart(rows, names, model),
        [],
        method,
        limit=DECODABLE_ONLY,
    )


def _sentences(rows: Sequence[Standing], names: Names, model: str) -> Iterator[str]:
    def listed(own: Sequence[Standing]) -> str:
        return (
            "all of them" if len(own) == len(rows) else some(names.title[row.data] for row in own)
        )

    found = [row for row in rows if row.decodable]
    explained = [row for row in found if row.explained_by]
    share = f"all {len(rows)}" if len(found) == len(rows) else f"{len(found)} of the {len(rows)}"
    rivals = " or ".join(dict.fromkeys(next(iter(row.explained_by)) for row in explained))
    but = f", but {rivals} alone may explain that in {len(explained)}" if explained else ""
    yield f"A probe on {model} tells the good texts from the bad in {share} paradigms{but}."
    if found and len(found) < len(rows):
        yield f"It is not shown to for {listed([row for row in rows if not row.decodable])}."
    said = {
        row: row.scanned.baselines[MODEL_ANSWER]
        for row in rows
        if MODEL_ANSWER in row.rivals and row.scanned
    }
    scores = f"The probes' pair accuracy is {span(row.best.test[_SCORE] for row in rows)}"
    yield (
        f"{scores}, and the model's own is {span(each.test[_SCORE] for each in said.values())}."
        if said
        else f"{scores}."
    )
    if below := [row for row, answer in said.items() if against_chance(row, answer) == "below"]:
        yield f"The model itself is below chance on {listed(below)}."
    if by_length := [row for row, answer in said.items() if explained_by_length(row, answer)]:
        yield f"The texts' lengths may explain the model's preference on {listed(by_length)}."
    words = [
        f"{names.title[row.data]}, where {word}"
        for row in rows
        if row.scanned and (word := telling_word(row.scanned))
    ]
    if words:
        yield f"One word gives the label away in {some(words)}."
    if said:
        beyond = {row: row.scanned.beyond.get(MODEL_ANSWER) for row in said if row.scanned}
        adding = [row for row, each in beyond.items() if each and each.adds]
        where = listed(adding) if adding else "none of them"
        if faint := [row for row, each in beyond.items() if each and each.is_faint]:
            where += f", though the probe does not clearly gain by it on {listed(faint)}"
        caveat = WORDS_TELL if any(map(words_tell, adding)) else ""
        adds = "Beyond the model's answer, the vectors are shown to add information"
        yield f"{adds} on {where}.{caveat}"
    yield f"The p-values are corrected for all {rows[0].data.suite} paradigms."


def _sheet(rows: Sequence[Standing], names: Names) -> Sheet:
    def cells(row: Standing) -> dict[str, Cell]:
        baselines = row.scanned.baselines if row.scanned else {}
        rivals = {
            name: Value.of(baselines[name].estimate(_SCORE))
            for name in (MODEL_ANSWER, BAG_OF_WORDS)
            if name in baselines
        }
        layer = layer_of(row.best)
        return {
            "paradigm": names.title[row.data],
            "verdict": row.verdict,
            "probe": Value.of(row.best.estimate(_SCORE)),
            **rivals,
            "p": Value(row.best.p_value or nan),
            "layer": BLANK if layer is None else str(layer),
            "pooling": row.model.pooling,
        }

    caption = (
        "Pair accuracy on held-out pairs [95% interval], with p-values corrected over the suite."
    )
    return Sheet.of([*map(cells, rows)], 1, caption, "suite").trimmed()


def _chart(rows: Sequence[Standing], names: Names, model: str) -> Chart:
    by_layer = [{str(layer_of(each)): each.test[_SCORE] for each in row.curve} for row in rows]
    short = {MODEL_ANSWER: "model", BAG_OF_WORDS: "words"}
    values = [
        own | {short[n]: row.rivals[n] for n in short if n in row.rivals}
        for row, own in zip(rows, by_layer, strict=True)
    ]
    columns = [*dict.fromkeys(name for own in values for name in own)]
    tiles = {
        (at, columns.index(name)): Tile(
            value, (value - row.best.chance) / (1 - row.best.chance),
            number(100 * value, 0) if len(columns) <= _MOST_NUMBERED else "",
        )
        for at, (row, own) in enumerate(zip(rows, values, strict=True))
        for name, value in own.items()
    }  # fmt: skip
    titles = [names.title[row.data] for row in rows]
    matrix = Matrix("Pair accuracy (%)", "layer or baseline", "", titles, columns, tiles)
    caption = (
        "Pair accuracy at each layer, with each paradigm's best pooling. “model” is the model's "
        "answer and “words” a bag of words. Blue is above chance, and orange below."
    )
    return Chart("suite", model, caption, [matrix])
