"""A sweep that trains on some data sets and tests on others, as it is told."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from probing.core.measures import MEASURES
from probing.findings.names import Names, corpus_name, target_name
from probing.findings.standings import Standing, layer_of
from probing.findings.text import BLANK, NAMED, capital, count, heading, joined, number, some, span
from probing.findings.transfer import RANKING, TransferVerdict, ranking_of
from probing.findings.transfer_study import TransferSource
from probing.grouping import group_by
from probing.report.account import Account
from probing.report.chart import Chart, Matrix, Tile
from probing.report.document import DECODABLE_ONLY
from probing.report.notes import model_labelled
from probing.report.sheet import Cell, Sheet, Value
from probing.report.transfer import QUESTION, in_words

Case = tuple[TransferSource, Standing]  # a probe, and its scores on one other data set
_IN_A_HEADING = 2  # routes
_NAMED_VERDICTS: dict[TransferVerdict, str] = {  # with what each means
    "inverts": ", so that the labels are ranked the wrong way round",
    "holds": ", and keeps at least half of its lead over chance",
    "shifted": "",
}
METHOD = (
    "Each probe, with its layer, was chosen within the data set that it was trained on. Its lead "
    "is its AUROC there less 0.5, or for numbers its correlation. On another data set it holds if "
    "it is clearly above chance and keeps half of that lead. It has shifted if it keeps that "
    "much, but new thresholds would add 0.1 of F1, or for numbers rescaling 0.2 of R2. It "
    "inverts if it is as far below chance, and otherwise fails if it keeps under half and is "
    "clearly worse. "
    "A probe that was not tested on its own data is held to the lead of a perfect one, and is "
    "never said to fail. These words describe this one probe, which was not set against probes "
    "of shuffled labels."
)


def account(sources: Sequence[TransferSource], names: Names) -> Account:
    models = joined(names.model[each.model] for each in sources)
    sentences = [_verdict(sources), *_by_verdict(sources, names)]
    sentences += _on_their_own(sources, names)
    chart = _chart(sources, names, models, ranking=True)
    return Account(
        models, sentences, _sheet(sources, names), chart,
        [_chart(sources, names, models, ranking=False)], METHOD,
        section=("Transfer", QUESTION), limit=DECODABLE_ONLY,
    )  # fmt: skip


def _trained(row: Standing) -> str:
    return corpus_name(row.data.lang)


def _tested(row: Standing) -> str:
    return corpus_name(row.data.tested_on or row.data.lang)


def _ends(row: Standing) -> tuple[str, ...]:
    return tuple(sorted([_trained(row), _tested(row)]))


def _has_many_labels(sources: Sequence[TransferSource]) -> bool:
    return len({each.first.data.target for each in sources}) > 1


def _verdict(sources: Sequence[TransferSource]) -> str:
    working = [each for each in sources if each.works]
    if not working:
        return "No probe is shown to work on its own data, so there is no verdict on transfer."
    found = Counter(verdict for each in working for verdict in each.verdicts.values())
    total, known = found.total(), all(each.own for each in sources)
    probes = "Probes that work on their own data" if known else "The probes"
    if not any(found[verdict] for verdict in (*_NAMED_VERDICTS, "fails")):
        return f"It is unclear whether {probes.lower()} carry over to other data."
    if found["holds"] == total:
        every = "the other data set" if total == 1 else f"other data in all {total} cases"
        return f"{probes} carry over to {every}."
    share = f"{found['holds'] or 'none'} of {count(total, 'case')}"
    said = f"{probes} are shown to carry over to other data in {share}."
    if found["shifted"]:
        said += f" In {found['shifted']}, only their ranking does."
    if not (inverted := [*_routes(sources, "inverts").items()]):
        return said
    # The heading names just the data sets. The next sentence gives each way, with its models.
    ends = group_by(inverted, lambda route: _ends(route[1][0][1]))
    named = [
        f"between {' and '.join(pair)}" if own[1:] else own[0][0] for pair, own in ends.items()
    ]
    where = f": {', and '.join(named)}" if len(named) <= _IN_A_HEADING else ""
    return f"{said} In {found['inverts']} they give the opposite answer{where}."


def _routes(sources: Sequence[TransferSource], verdict: str) -> dict[str, list[Case]]:
    """Return the cases with this verdict by their data sets.

    The two ways between two sets are one route, if the same models have the verdict on both.
    """
    cases = [
        (each, row) for each in sources for row, own in each.verdicts.items() if own == verdict
    ]
    models = defaultdict(set)
    for source, row in cases:
        models[row.data.target, _trained(row), _tested(row)].add(source.model)

    def route(case: Case) -> str:
        row = case[1]
        target, start, goal = row.data.target, _trained(row), _tested(row)
        way = f"from {start} to {goal}"
        if models[target, goal, start] == models[target, start, goal]:
            way = f"between {' and '.join(_ends(row))}"
        return f"{way} for {target_name(row.data)}" if _has_many_labels(sources) else way

    return dict(sorted(group_by(cases, route).items(), key=lambda pair: -len(pair[1])))


def _cases(sources: Sequence[TransferSource], names: Names, verdict: str) -> Iterator[str]:
    """Yield each route that has this verdict, with its scores and, among several, its models."""
    models = {each.model for each in sources}
    for route, own in _routes(sources, verdict).items():
        transfers = [source.transfers[row] for source, row in own]
        measures = group_by(transfers, lambda each: each.ranking)
        measures |= {own[0][1].score: transfers} if verdict == "shifted" else {}
        said = ", ".join(
            f"{MEASURES[name].title} {span((each.there.test[name] for each in having), 2)}"
            for name, having in measures.items()
            if name
        )
        which = {source.model: names.model[source.model] for source, _ in own}
        if len(models) > 1:
            said += (
                " in every model" if len(which) == len(models) else f" in {joined(which.values())}"
            )
        yield f"{route} ({said})"


def _by_verdict(sources: Sequence[TransferSource], names: Names) -> Iterator[str]:
    """Name the routes on which a probe inverts, holds or shifts, and count the other cases."""
    transfers = [found for each in sources if each.works for found in each.transfers.values()]
    alike = group_by(transfers, lambda found: found.verdict)
    for verdict, gloss in _NAMED_VERDICTS.items():
        if cases := some(_cases(sources, names, verdict)):
            yield f"{capital(in_words(alike[verdict][0]))}{gloss}, {cases}."
    rest = group_by((each for each in transfers if each.verdict not in _NAMED_VERDICTS), in_words)
    parts = [f"{said} in {count(len(own), 'case')}" for said, own in sorted(rest.items())]
    if parts and [*alike] != ["unclear"]:
        lead = "Otherwise " if alike.keys() & _NAMED_VERDICTS.keys() else ""
        yield capital(f"{lead}{joined(parts)}.")


def _on_their_own(sources: Sequence[TransferSource], names: Names) -> Iterator[str]:
    rows = (each.own for each in sources if each.own)
    for own in [*group_by(rows, lambda row: (row.model, row.data.target)).values()][:NAMED]:
        labels = target_name(own[0].data) if _has_many_labels(sources) else "the labels"
        found, rest = ([row for row in own if row.decodable == side] for side in (True, False))
        where = f"On its own data, {names.model[own[0].model]}"
        if not found:
            yield f"{where} is not shown to hold {labels}, so its transfer has no verdict."
            continue
        scores = (
            f"{MEASURES[found[0].score].title} {span(row.best.test[row.score] for row in found)}"
        )
        but = f", but is not shown to for {joined(map(_trained, rest))}" if rest else ""
        yield f"{where} holds {labels} for {joined(map(_trained, found))} ({scores}){but}."


def _sheet(sources: Sequence[TransferSource], names: Names) -> Sheet:
    def cells(source: TransferSource) -> dict[str, Cell]:
        row, own, layer = source.first, source.own, layer_of(source.first.best)
        by_verdict = group_by(source.verdicts, source.verdicts.__getitem__) if source.works else {}
        return {
            "model": names.model[row.model],
            "labels": target_name(row.data),
            "trained on": _trained(row),
            "verdict there": own.verdict if own else BLANK,
            **{
                f"{v} on": ", ".join(map(_tested, by_verdict.get(v, ()))) or BLANK
                for v in ("holds", "shifted", "inverts", "fails")
            },
            "layer": BLANK if layer is None else str(layer),
            **(
                {f"{heading(row.score, 'nats')} there": Value.of(own.best.estimate(row.score))}
                if own
                else {}
            ),
        }

    ordered = sorted(sources, key=lambda each: (names.model[each.model], _trained(each.first)))
    caption = "Each probe on its own test split [95% interval], and on the other data sets."
    sheet = Sheet.of([*map(cells, ordered)], 3, caption, "transfer")
    return replace(sheet, remark=model_labelled(names)).compact()


def _chart(sources: Sequence[TransferSource], names: Names, models: str, *, ranking: bool) -> Chart:
    """Draw a matrix for each model: of the ranking alone, or else of the usual score."""
    panels, several = [], _has_many_labels(sources)
    for (model, _), own in group_by(sources, lambda s: (s.model, s.first.data.target)).items():
        rows = [row for each in own for row in (each.own, *each.others) if row]
        ranked = ranking_of(*(row.best for row in rows))  # the one that every tile has
        name = ranked if ranking and ranked else rows[0].score
        if (ranking or ranked) and all(name in row.best.test for row in rows):
            about = (
                f"{names.model[model]}, {target_name(rows[0].data)}"
                if several
                else names.model[model]
            )
            panels.append(_matrix(rows, name, f"{about}: {heading(name, 'nats')}"))
    caption = "Test scores by data set. Blue is above what needs no vectors, and orange is below."
    stem = "transfer" if ranking else "transfer_scores"
    return Chart(stem, f"Transfer in {models}", caption, panels, model_labelled(names))


def _matrix(rows: Sequence[Standing], name: str, title: str) -> Matrix:
    trained, tested = (sorted({*map(side, rows)}) for side in (_trained, _tested))
    tiles = {}
    for row in rows:
        value = row.best.test[name]
        chance = RANKING.get(name, next(iter(row.baselines.values()), 0))
        place = trained.index(_trained(row)), tested.index(_tested(row))
        tiles[place] = Tile(value, (value - chance) / (1 - chance or 1), number(value, 2))
    return Matrix(title, "tested on", "trained on", trained, tested, tiles)
