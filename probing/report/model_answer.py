"""The sentences about pairs, and about the model's own answer beside the probe's."""

from collections.abc import Iterator, Sequence

from probing.core.measures import MEASURES
from probing.findings.measured import Measured
from probing.findings.names import at_revision, short_name
from probing.findings.scans import BAG_OF_WORDS, CALIBRATED_ANSWER, MODEL_ANSWER, Scanned
from probing.findings.standings import Standing, answering
from probing.findings.text import count, joined, number, percent, with_interval

READINGS = {
    "last": "the last token",
    "mean": "the mean",
    "difference": "the first token that differs",
    "reply": "the reply's mean",
}
WORDS_TELL = (
    " That need not be hidden knowledge: only the probe was trained on the labels, and the words "
    "alone predict some of them."
)
GIVES_AWAY = 0.5  # of the pairs, that one word must tell apart to be named
_BY_LENGTH = 0.5  # of the model's lead over chance that lengths must give, to be a rival cause


def model_of(row: Standing) -> str:
    if row.data.corpus == "arrays":
        return "these vectors"
    return at_revision(short_name(row.model.encoder), row.model.revision_name)


def verdict(rows: Sequence[Standing]) -> str:
    """Say whether a probe tells the good texts from the bad, on one model read in any ways."""
    row = answering(rows)
    if row.decodable:
        return f"A probe on {model_of(row)} tells the good texts from the bad"
    if row.verdict == "absent":
        return f"No linear probe on {model_of(row)} tells the good texts from the bad"
    return f"A probe on {model_of(row)} is not shown to tell the good texts from the bad"


def readings(rows: Sequence[Standing]) -> str:
    chosen = answering(rows)
    others = [
        f"{number(row.best.test[row.score])} at {READINGS[row.model.pooling]}"
        for row in rows
        if row is not chosen
    ]
    return (
        f"The best place to read is {READINGS[chosen.model.pooling]}. Pair accuracy is "
        f"{joined(others)}."
    )


def against_chance(row: Standing, answer: Measured) -> str:
    """Return "below", "above" or "" for how the model's own choice compares with a guess."""
    found, chance = answer.estimate(row.score), row.rivals.get("prior", answer.chance)
    return "below" if found.high < chance else "above" if found.low > chance else ""


def sentences(row: Standing) -> Iterator[str]:
    """Yield the model's own score, how the probe's differs, and what may explain either."""
    if not (scanned := row.scanned):
        return
    if answer := scanned.baselines.get(MODEL_ANSWER):
        own = _of_pairs(row, answer) if row.data.contrast else _of_classes(scanned, answer)
        yield f"{own} {_difference(row, scanned, answer)}"
        yield from _lengths(row, scanned, answer)
    if word := telling_word(scanned):
        yield f"One word gives the label away: {word}."
    if beyond := scanned.beyond.get(MODEL_ANSWER):
        adds = "add information" if beyond.adds else "are not shown to add information"
        if beyond.is_faint:
            adds += ", though this probe does not clearly gain by it"
        said = f"Beyond the model's answer, the vectors {adds}"
        caveat = WORDS_TELL if beyond.adds and words_tell(row) else ""
        yield f"{said} (p = {beyond.p_value:.2g}): {with_interval(beyond.added)} nats.{caveat}"


def telling_word(scanned: Scanned) -> str:
    word, good, bad = scanned.procedure.giveaway or ("", 0.0, 0.0)
    if abs(good - bad) < GIVES_AWAY:
        return ""
    side, other = ("good", "bad") if good > bad else ("bad", "good")
    against = f", and the {other} one in {min(good, bad):.0%}" if min(good, bad) else ""
    return f"“{word}” marks the {side} text in {max(good, bad):.0%} of the pairs{against}"


def words_tell(row: Standing) -> bool:
    """Return whether the words alone predict some of the labels."""
    words = row.scanned.baselines.get(BAG_OF_WORDS) if row.scanned else None
    return bool(words and words.shows_information)


def _of_pairs(row: Standing, answer: Measured) -> str:
    side = {"below": ", which is below chance", "": ", which cannot be told from chance"}
    return (
        f"The model itself prefers the good text in {percent(answer.estimate(row.score), 1)} of "
        f"the pairs{side.get(against_chance(row, answer), '')}."
    )


def _of_classes(scanned: Scanned, answer: Measured) -> str:
    raw, calibrated = answer.estimate("acc"), scanned.baselines[CALIBRATED_ANSWER].estimate("acc")
    said = (
        f"The model's own answer has an accuracy of {with_interval(raw)} as it is, and "
        f"{with_interval(calibrated)} once calibrated on the training rows."
    )
    if "auroc" in answer.test and answer.estimate("auroc").high < 0.5:
        said += " It ranks the classes the wrong way round, and calibrating turns that over."
    return said


def _difference(row: Standing, scanned: Scanned, answer: Measured) -> str:
    """Compare the probe's score with the model's, which for classes is the calibrated one."""
    theirs = answer if row.data.contrast else scanned.baselines[CALIBRATED_ANSWER]
    lead, score = scanned.lead(theirs, row.score), MEASURES[row.score].title
    if lead.low > 0:
        return f"The probe's {score} is higher by {with_interval(lead)}."
    if lead.high < 0:
        return f"The probe's {score} is lower by {with_interval(lead * -1)}."
    return f"The probe's {score} cannot be told from that."


def explained_by_length(row: Standing, answer: Measured) -> bool:
    """Return whether choosing the shorter text would stray from chance much as the model does."""
    lengths = row.scanned.procedure.lengths if row.scanned else None
    if not (lengths and against_chance(row, answer)):
        return False
    chance = row.rivals.get("prior", answer.chance)
    return (lengths.shorter - chance) / (answer.test[row.score] - chance) >= _BY_LENGTH


def _lengths(row: Standing, scanned: Scanned, answer: Measured) -> Iterator[str]:
    if not ((lengths := scanned.procedure.lengths) and explained_by_length(row, answer)):
        return
    said = (
        f"Length may explain the model's preference: the texts of {lengths.unequal:.0%} of the "
        "pairs differ in their number of tokens, and the shorter is the good one in "
        f"{lengths.shorter:.0%}, with ties counting half."
    )
    if lengths.right_if_equal is not None:
        pairs = count(lengths.equal_pairs, "pair")
        said += (
            f" In the {pairs} of equal length, the model is right in {lengths.right_if_equal:.0%}."
        )
    yield said
