"""What only a scan can say: its baselines, its transfer sets, and how it was validated."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from probing.core.measures import MEASURES
from probing.core.windows import WHOLE, rule_name
from probing.findings.measured import Measured
from probing.findings.scans import MODEL_ANSWER, OWN_ANSWERS, Beyond, Scanned, Subset
from probing.findings.scores import scores_of
from probing.findings.standings import Standing
from probing.findings.text import number, with_interval
from probing.findings.warning_checks import FEWEST_EXAMPLES
from probing.report import transfer
from probing.report.sections.common import scores_in_words

DRIFT = (
    "the inputs drift along the file, and a score may come from the order of the rows alone. "
    "Give groups, or groups=False if the order means nothing."
)


def sentences(row: Standing) -> Iterator[str]:
    if not (scanned := row.scanned):
        return
    for name, own in scanned.parts.items():
        yield f"On the rows of {name}: {scores_in_words(own, (row.score, 'auroc'))}."
    if row.decodable and (attended := scanned.procedure.attended):
        tokens = ", ".join(f"{token!r} ({share:.0%})" for token, share in attended)
        yield f"The tokens that it most often weighs most: {tokens}."
    if scanned.result.window is not None:
        yield _rule(scanned)
    listed = ", ".join(
        f"{row.rival_title(name)} {number(value)}" for name, value in row.rivals.items()
    )
    yield f"Baselines ({MEASURES[row.score].title}): {listed}."
    if row.decodable:
        yield from _against_baselines(row, scanned)
    yield from (_beyond(n, each) for n, each in scanned.beyond.items() if n != MODEL_ANSWER)
    yield from (_breakdown(*each, row.score) for each in scanned.breakdowns.items())
    yield from (transfer.sentence(name, each) for name, each in scanned.transfer.items())


def design(scored: Measured) -> str:
    """Say which rows a scan's scores are from, and which made its choices."""
    data, run = scored.fit.data, scored.setting.any_result
    tested, dev = sum(scores_of(run, "test").words), sum(scores_of(run, "dev").words)
    rows, chosen = "rows", "layer and penalty"
    if data.contrast:
        tested, dev = (part.label_counts[1] for part in (run.summary.test, run.summary.dev))
        rows, chosen = (
            "pairs",
            "layer, pooling and penalty" if scored.fit.representation.pooling else chosen,
        )
    if data.tests_folds:
        units = run.summary.test.sentences
        unit = rows if units == tested else "groups"
        unit = unit if data.corpus in ("table", "arrays") else "sentences"
        how = (
            f"{data.folds}-fold cross-validation over {units:,} {unit}; each fold's {chosen} "
            "were chosen on the other folds"
        )
    else:
        inner = f"by {data.folds}-fold cross-validation within train"
        where = inner if data.folds else f"on {dev:,} dev {rows}"
        how = f"{tested:,} test {rows}; the {chosen} were chosen {where}"
    return f"Scores are from {how}. Brackets are 95% intervals."


def behind(scanned: Scanned, unbeaten: Sequence[str], title: Callable[[str], str] = str) -> str:
    """Say which of these baselines are clearly better than the probe, and which only tie."""
    better = [name for name in unbeaten if scanned.lead(scanned.baselines[name]).high < 0]
    tied = [name for name in unbeaten if name not in better]
    parts = ("clearly worse than", better), ("not clearly better than", tied)
    return "; and ".join(
        f"{word}: {', '.join(map(title, names))}" for word, names in parts if names
    )


def _rule(scanned: Scanned) -> str:
    """Say how a probe of tokens makes a text's score, and how the plainest rules compare."""
    result, windows = scanned.result, scanned.chosen.probe.windows
    losses = dict(zip(windows, result.window_losses, strict=True))
    said = f"A text's score is the {rule_name(result.window or WHOLE)}"
    others = [
        f"{number(losses[w])} for the {rule_name(w, short=True)}"
        for w in (1, WHOLE)
        if w in losses and w != result.window
    ]
    if not others:
        return f"{said}."
    own = number(losses[result.window or WHOLE])
    return f"{said}. On the rows that chose it, its loss is {own}, against {' and '.join(others)}."


def _against_baselines(row: Standing, scanned: Scanned) -> Iterator[str]:
    others = {n: own for n, own in scanned.baselines.items() if n not in OWN_ANSWERS}
    tied = [name for name, own in others.items() if not scanned.beats(own)]
    if tied:
        yield f"It is {behind(scanned, tied, row.rival_title)}."
    if near := [name for name in row.explained_by if name not in (*tied, *scanned.beyond)]:
        yield f"Most of its information is also in: {', '.join(map(row.rival_title, near))}."
    if not (tied or near):
        but = ", leaving the model's answer aside" if len(others) < len(scanned.baselines) else ""
        yield f"It holds clearly more information than each of them{but}."


def _breakdown(column: str, parts: Mapping[str, Subset], score: str) -> str:
    """Give a score's range over the values of a column that have enough rows to say much."""
    large = {
        name: own.scores
        for name, own in parts.items()
        if own.rows >= FEWEST_EXAMPLES and score in own.scores.test
    }
    if len(large) < 2:
        return f"By {column}, fewer than two values have {FEWEST_EXAMPLES} test rows."
    ordered = sorted(large, key=lambda name: large[name].test[score])
    low, high = (
        f"{with_interval(large[n].estimate(score))} for {n}" for n in (ordered[0], ordered[-1])
    )
    among = (
        f", among the {len(large)} values with {FEWEST_EXAMPLES} rows or more"
        if len(large) < len(parts)
        else ""
    )
    return f"By {column}, {MEASURES[score].title} runs from {low} to {high}{among}."


def _beyond(name: str, found: Beyond) -> str:
    added, alone = with_interval(found.added), number(found.alone.test["information"])
    verdict = "add information" if found.adds else "are not shown to add information"
    faint = ", though this probe does not clearly gain by it"
    return (
        f"Beyond {name}, the vectors {verdict} (p = {found.p_value:.2g})"
        f"{faint if found.is_faint else ''}: {added} nats, where "
        f"{name} alone gives {alone}."
    )
