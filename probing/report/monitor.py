"""A monitor as it is told: its guarantee, the recall that is left, and where its rate breaks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from probing.core.monitors import BENIGN, HELD_OUT, Rate
from probing.core.spec import Fit
from probing.core.windows import WHOLE, rule_name
from probing.findings.intervals import Estimate
from probing.findings.monitors import Alarms, TokenScores
from probing.findings.names import Names
from probing.findings.text import count, number, percent
from probing.report.account import Account
from probing.report.chart import GREY, Chart, Look, Panel, Series
from probing.report.document import Block, Shaded, ShadedText
from probing.report.sheet import Cell, Sheet, Value

LIMIT = (
    "The guarantee does not cover other kinds of text, or a model that was trained to evade the "
    "monitor."
)
_MOST_TOKENS = 600  # of a text that are shown: those around its alarm, or its highest score
_KINDS = {False: "false alarms", True: "recall"}


def account(alarms: Alarms, names: Names) -> Account:
    fit = alarms.result.fit
    subject = "these vectors" if fit.data.corpus == "arrays" else names.vectors(fit)
    sentences = [_verdict(alarms), _threshold(alarms, subject), _guarantee(alarms)]
    sentences += [*_other_data(alarms), *_shift(alarms), LIMIT]
    by_length = _sheet(alarms, by_length=True)
    texts: list[Block] = [shaded(alarms, alarms.shown)] if alarms.shown else []
    return Account(
        subject, sentences, _sheet(alarms, by_length=False), _chart(alarms, subject),
        [*texts, by_length], _method(alarms, subject), [by_length],
        ("Alarms", "Where does it raise alarms?"),
    )  # fmt: skip


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share < 0.1 else f"{100 * share:.0f}%"


def _with_interval(rate: Rate) -> str:
    said = percent(Estimate(rate.value, rate.low, rate.high), 1 if rate.value < 0.1 else 0)
    return f"{said} of the groups" if rate.of_groups else said


def _labelled(alarms: Alarms, positive: bool) -> str:
    return f"texts labelled “{alarms.result.summary.classes[positive]}”"


def _verdict(alarms: Alarms) -> str:
    stored, recall, own = alarms.stored, alarms.recall, alarms.own_negatives
    unit = "groups" if stored.grouped else "texts"
    rate = f"{100 * stored.false_alarms:g}%"
    said = f"At most {rate} of new {unit} like your benign ones raise an alarm"
    if recall is None:
        return f"{said}. The recall is unknown: give also_test some texts with their labels."
    where = "held-out " if recall.data == HELD_OUT else ""
    said += (
        f". The monitor then finds {_with_interval(recall)} of the {where}{_labelled(alarms, True)}"
    )
    if recall.data != HELD_OUT:
        return f"{said} in {recall.data}."
    if own and alarms.breaks(own):
        return f"{said}, but it also flags {_with_interval(own)} of the {_labelled(alarms, False)}."
    return f"{said}."


def _score_of(fit: Fit) -> str:
    read = fit.representation
    if fit.probe.windows:
        return (
            f"the {rule_name(fit.probe.windows[0])}{' in the last reply' if read.of_reply else ''}"
        )
    by_pooling = {
        "last": "the score of its last token",
        "reply": "the mean score of the last reply",
    }
    return by_pooling.get(read.pooling, "its score")


def _threshold(alarms: Alarms, subject: str) -> str:
    said = (
        f"A text is flagged if {_score_of(alarms.result.fit)} is above "
        f"{number(alarms.stored.threshold, 2)}. Scores are log odds, from {subject}."
    )
    if WHOLE in alarms.result.fit.probe.windows:
        said += (
            " A mean is known only at a text's end, so this monitor cannot stop a model early. "
            "For that, scan with a window of tokens, such as combine=16."
        )
    return said


def _guarantee(alarms: Alarms) -> str:
    stored = alarms.stored
    source = count(stored.texts, "benign text")
    if stored.units < stored.texts:
        source += (
            f" in {stored.units:,} groups"
            if stored.grouped
            else f", {stored.units:,} of them distinct"
        )
    if stored.confidence:
        sure = f"{100 * stored.confidence:g}% confidence"
        return f"The threshold was set on {source}, and meets that rate with {sure}."
    return (
        f"The threshold was set on {source}. The rate holds on average over such sets, and for "
        f"this very threshold it is at most {100 * alarms.bound:.2g}% with 95% confidence."
    )


def _other_data(alarms: Alarms) -> Iterator[str]:
    rates = [*alarms.whole(positive=False), *alarms.whole(positive=True)]
    for name in dict.fromkeys(r.data for r in rates if r.data not in (BENIGN, HELD_OUT)):
        own = [rate for rate in rates if rate.data == name]
        told = " and ".join(
            f"{'the recall' if rate.positive else 'the false-alarm rate'} is {_with_interval(rate)}"
            for rate in own
        )
        broken = ", so the guarantee does not carry over" if alarms.breaks(own[0]) else ""
        yield f"On {name}, {told}{broken}."


def _shift(alarms: Alarms) -> Iterator[str]:
    if (shift := alarms.stored.shift) is None:
        return
    far = f"Your benign texts lie far from the probe's own {_labelled(alarms, False)}"
    remedy = "Train on some texts of their kind too, with also_train."
    if alarms.scores_differ and shift.auroc > 0.5:
        yield (
            f"{far}. They score higher: {_percent(shift.above_half)} have a probability above 0.5, "
            f"against {_percent(shift.own_above_half)}. That raises the threshold and costs "
            f"recall. {remedy}"
        )
    elif alarms.scores_differ:
        yield (
            f"{far}. They score lower, so the recall may come from the kind of text and not from "
            f"its label. {remedy}"
        )
    elif alarms.vectors_differ:
        yield (
            f"{far}: {_percent(shift.outside)} of their vectors lie further out than 95% of those. "
            f"The recall on positives of their kind may differ. {remedy}"
        )


def _length(rate: Rate) -> str:
    return " to ".join(f"{end:,}" for end in dict.fromkeys(rate.lengths or ()))


def _sheet(alarms: Alarms, *, by_length: bool) -> Sheet:
    rows: list[dict[str, Cell]] = [
        {"data": rate.data, "measure": rate.measure}
        | ({f"length ({alarms.unit})": _length(rate)} if by_length else {})
        | {"texts": Value(rate.texts, digits=0), "% flagged": Value.of(_in_percent(rate), digits=1)}
        for rate in alarms.stored.rates
        if by_length == (rate.lengths is not None)
    ]
    caption = (
        f"How often the monitor flags, by {'length' if by_length else 'data set'} [95% interval]."
    )
    if not by_length:
        caption += " Your benign texts set the threshold, so their rate is no check of it."
    return Sheet.of(rows, 2 + by_length, caption, "alarms_by_length" if by_length else "alarms")


def _in_percent(rate: Rate) -> Estimate:
    return Estimate(rate.value, rate.low, rate.high) * 100


def _chart(alarms: Alarms, subject: str) -> Chart:
    panels = []
    for positive, kind in _KINDS.items():
        rates = [rate for rate in alarms.stored.rates if rate.positive == positive]
        names = [f"   {_length(r)} {alarms.unit}" if r.lengths else r.data for r in rates]
        x, series = [*map(float, range(len(rates)))], []
        for at, label in enumerate(("all texts", "by length")):
            if own := [n for n, rate in enumerate(rates) if bool(rate.lengths) == at]:
                look = Look.of(0, at)._replace(dashes=None)
                series.append(
                    Series(label, look, [x[n] for n in own], [_in_percent(rates[n]) for n in own])
                )
        if not positive:
            level = [100 * alarms.stored.false_alarms] * len(x)
            series.append(Series.exact("the guaranteed rate", Look(GREY, "", (1, 1.5)), x, level))
        if rates:
            panels.append(
                Panel("", "", f"{kind} (%)", dict(zip(x, names, strict=True)), series, True)
            )
    return Chart("alarms", f"A monitor of {subject}", "False alarms and recall.", panels)


def _method(alarms: Alarms, subject: str) -> str:
    stored = alarms.stored
    unit = "groups, each with its highest score" if stored.grouped else "texts"
    sure = f", with a confidence of {stored.confidence:g} (Vovk 2012)" if stored.confidence else ""
    said = (
        f"We scored each text with a probe on {subject}, and took {_score_of(alarms.result.fit)}. "
        f"The threshold is an order statistic of {stored.units:,} benign {unit} (split conformal "
        f"prediction), for a false-alarm rate of at most {stored.false_alarms:g}{sure}. Intervals "
        "are Clopper and Pearson's, for the effective number of independent texts."
    )
    if alarms.result.fit.data.tests_folds and alarms.own_negatives:
        said += (
            " Each held-out text was scored by the probe of its own fold, against that probe's own "
            "threshold on the same benign texts."
        )
    return said


def shaded(alarms: Alarms, texts: Sequence[TokenScores]) -> Shaded:
    """Return texts with shaded tokens: not at all at a usual score, and half at the threshold."""
    stored, fit = alarms.stored, alarms.result.fit
    reach = 2 * max(stored.threshold - stored.typical, 1e-3)
    shown = []
    for text in texts:
        centre = int(text.scores.argmax()) if text.alarm is None else text.alarm
        start = max(0, min(centre - _MOST_TOKENS // 2, len(text.pieces) - _MOST_TOKENS))
        part = slice(start, start + _MOST_TOKENS)
        shades = ((text.scores[part] - stored.typical) / reach).clip(0, 1).tolist()
        verdict = "flagged" if text.flagged else "not flagged"
        cut = f", tokens {start:,} to {part.stop - 1:,}" if len(text.pieces) > _MOST_TOKENS else ""
        heading = f"{text.about}{cut}: {verdict}, with a score of {number(text.score, 2)}"
        own = ShadedText(heading, _spaced(text.pieces[part]), text.scores[part].tolist(), shades)
        alarm = None if text.alarm is None else text.alarm - start
        shown.append(replace(own, alarm=alarm, lead="" if start else text.lead))
    caption = "A darker token has a higher score, and half the full shade is the threshold."
    if WHOLE in fit.probe.windows:
        caption += " A box marks the end of a flagged text, where its mean is known."
    elif fit.probe.windows or any(text.alarm is not None for text in texts):
        caption += " A box marks the token at which the first alarm is raised."
    return Shaded(shown, caption)


def in_plain_text(block: Shaded) -> Iterator[str]:
    for text in block.texts:
        yield f"{text.heading}."
        pieces = (
            f"{piece}<<ALARM>>" if at == text.alarm else piece
            for at, piece in enumerate(text.pieces)
        )
        yield "  " + " ".join("".join([text.lead, *pieces]).split())


def _spaced(pieces: Sequence[str]) -> list[str]:
    """Put spaces between the pieces, if the tokenizer's own have none, as BERT's do not."""
    if any(piece.startswith(" ") for piece in pieces):
        return list(pieces)
    return [piece[2:] if piece.startswith("##") else f" {piece}" for piece in pieces]
