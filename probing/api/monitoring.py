"""`probing.monitor`: setting a probe's threshold on benign texts, and checking where it breaks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from scipy import stats

from probing.api.data_sets import DataSet
from probing.api.monitor_result import Monitor
from probing.core.algebra import highest_by_group
from probing.core.conformal import fewest_scores, threshold_of
from probing.core.examples import Ints
from probing.core.measures.ranking import auroc_of
from probing.core.monitors import BENIGN, HELD_OUT, Monitored, Rate, Shift
from probing.core.objectives.numbering import number, positive_class, printed
from probing.core.records import Result, SplitSummary, Summary
from probing.core.spec import content_hash, digest
from probing.corpus.cells import Column, cells, complete, is_missing, shared_index
from probing.corpus.chats import is_chat
from probing.encoders.encoder_spec import SPANS
from probing.encoders.texts import as_texts
from probing.engine.values import Real
from probing.errors import InputError
from probing.findings.monitors import flagged_share
from probing.option_names import advice
from probing.torch_state import plain_torch
from probing.training.inputs import layer_key
from probing.training.probe_inputs import Given, are_texts, as_rows, read_for
from probing.training.run import provenance
from probing.training.token_scores import scores_of_wholes
from probing.training.track_record import HeldOut, Scored, fingerprints
from probing.training.trained import TrainedProbe

USUAL_RATE = 0.01
_LENGTH_BANDS = 3
_SHOWN = 3  # texts of each kind, on the page
Share = Annotated[Real, Field(gt=0, lt=1)]


class _Settings(BaseModel, title="monitor"):
    false_alarms: Share
    confidence: Share | None


class _Flagged(NamedTuple):
    """Some texts of one data set, and whether each was flagged by a probe that never saw it."""

    flags: NDArray[np.bool_]
    positive: NDArray[np.bool_]
    lengths: Any
    groups: Ints
    probes: Ints  # the number of that probe

    def of_rows(self, rows: Any) -> "_Flagged":
        return _Flagged(*(column[rows] for column in self))

    def by_group(self) -> "_Flagged":
        """Return a row for each group: whether any text of it was flagged, and its longest."""
        _, first, group = np.unique(self.groups, return_index=True, return_inverse=True)
        flags, longest = np.bincount(group, self.flags) > 0, highest_by_group(self.lengths, group)
        return self.of_rows(first)._replace(flags=flags, lengths=longest)


@dataclass(frozen=True, eq=False)
class _Unseen:
    """The given inputs that the probe was neither trained nor chosen on, with their scores."""

    by_probe: list[Scored]
    rows: Ints  # among all that were given
    total: int
    prints: Ints
    groups: Ints
    texts: Sequence[str] | None  # of all that were given
    with_seen: "_Unseen | None" = None  # all of them, if the probe has seen some

    def highest(self, among: Any = True) -> list[str]:
        """Return the few texts with the highest scores."""
        order = np.argsort(-self.by_probe[0].scores, kind="stable")
        rows = self.rows[order[np.broadcast_to(among, order.shape)[order]]]
        return [self.texts[row] for row in rows[:_SHOWN]] if self.texts else []


@advice()
@plain_torch()
def monitor(
    probe: TrainedProbe,
    benign: Any,
    false_alarms: float = USUAL_RATE,
    *,
    groups: Column | None = None,
    confidence: float | None = None,
    also_test: Mapping[str, Any] | None = None,
    model: Any = None,
    tokenizer: Any = None,
) -> Monitor:
    """Set a probe's threshold so that at most a given share of benign texts raises an alarm.

    The guarantee is for new texts that are drawn as the `benign` ones were. `probe.monitor(...)`
    is the short form of this call.

    Args:
        probe: a probe of two classes, such as `scan(..., positive="deceptive").best.probe`.
        benign: whole texts or chats like those that it will watch, or their vectors.
        false_alarms: the share of those that may be flagged. 1% takes 99 texts or more.
        groups: related texts, such as one user's. The rate is then that of groups with any alarm.
        confidence: such as 0.95, for this very threshold to meet the rate. By default the rate is
            met on average over sets of benign texts, which takes fewer and leaves more recall.
        also_test: other data by name: benign texts, or a tuple (texts, labels), or a `DataSet`.
        model, tokenizer: as for the probe's `predict`.
    """
    settings = _Settings(false_alarms=false_alarms, confidence=confidence)
    _check_probe(probe)
    if not isinstance(also_test or {}, Mapping):
        raise InputError('also_test must be a dict, such as {"news": texts}')
    given, rounds = Given(model=model, tokenizer=tokenizer), _rounds_for(probe, benign)
    probes = [probe, *(each.probe for each in rounds if each.probe is not None)]
    if are_texts(benign):  # before a model reads them
        check_enough(as_rows(benign), groups, false_alarms, confidence)
    known = _unseen(probes, benign, groups, given, "benign")
    grouped = groups is not None
    thresholds = _thresholds(known, settings, grouped=grouped)

    own, nothing = known.by_probe[0], np.zeros(len(known.rows), np.int64)
    sets = {
        BENIGN: _Flagged(
            own.scores > thresholds[0], nothing > 0, own.lengths, known.groups, nothing
        )
    }
    # Their rates are by text, since a scan's groups may be of another kind than the benign ones.
    sets |= (held_out := _held_out_sets(probe, rounds, thresholds[-len(rounds) :]))
    shown = {"benign, with one of the highest scores": known.highest()}
    for name, each in (also_test or {}).items():
        if str(name) in sets:
            raise InputError(f"also_test needs another name than {name!r}")
        other, positive = _other_set(probe, f"also_test[{name!r}]", each, given)
        scored = other.by_probe[0]
        flags = scored.scores > thresholds[0]
        sets[str(name)] = _Flagged(flags, positive, scored.lengths, other.groups, 0 * other.rows)
        shown[f"{name}, positive"] = other.highest(positive)

    varied = np.ptp(own.lengths) > 0 and np.ptp(own.scores) > 0
    stored = Monitored(
        *(thresholds[0], settings.false_alarms, settings.confidence, len(known.rows)),
        units=min(int(numbers.max()) + 1 for numbers in _units(known, settings, grouped=grouped)),
        grouped=grouped,
        trained_on=known.total - len(known.rows),
        typical=float(np.median(own.scores)),
        longest=int(own.lengths.max()),
        length_correlation=float(stats.spearmanr(own.lengths, own.scores)[0]) if varied else 0.0,
        rates=tuple(
            rate
            for name, each in sets.items()
            for rate in _rates(name, each, grouped=grouped and name not in held_out)
        ),
        shift=_shift(rounds, known.by_probe[-len(rounds) :]),
        probe_p_value=probe.p_value,
        explained_by=probe.explained_by,
        unchecked=not (are_texts(benign) or probe.recipe.data.corpus == "arrays"),
    )
    content = digest([content_hash(known.prints), content_hash(known.groups), repr(stored)])
    fit = replace(probe.recipe, task="monitor", rivals=content)
    part = SplitSummary(stored.units, (stored.texts, 0), 0, None, None)
    summary = Summary(printed(probe.classes), part, part, part)
    result = Result(
        fit, "solved", 0, 0, (), None, None, summary, provenance("cpu"), monitored=stored
    )
    return Monitor.of(probe, result, shown, given)


def check_enough(
    texts: Column, groups: Column | None, false_alarms: float, confidence: float | None
) -> None:
    """Refuse benign texts that are plainly too few for a rate."""
    settings = _Settings(false_alarms=false_alarms, confidence=confidence)
    found = len(texts) if groups is None else len({*map(str, cells("groups", groups))})
    _check_count(found, settings, "benign has {}", grouped=groups is not None)


def _check_probe(probe: Any) -> None:
    if not isinstance(probe, TrainedProbe):
        raise InputError(f"a monitor needs a probe such as result.best.probe, not {probe!r:.60}")
    if probe.recipe.data.contrast:
        raise InputError("a probe of pairs says nothing of one text alone; train one with scan")
    if not probe.exclusive or len(probe.classes) != 2:
        raise InputError("a monitor needs a probe of two classes: the one to flag, and all else")
    if positive_class(probe.recipe.data, probe.classes) is None:
        raise InputError(
            f"a monitor must know which of {probe.classes} to flag. Scan with positive=, or give "
            "that class the label 1"
        )
    if probe.recipe.representation.spacing == SPANS:
        raise InputError('a monitor watches whole texts. To train on spans, scan with tokens="all"')


def _rounds_for(probe: TrainedProbe, benign: Any) -> list[HeldOut]:
    """Return the scan's rounds whose probes can read these inputs. One table serves one layer."""
    rounds, own = probe.record.rounds if probe.record else [], probe.recipe.representation
    if are_texts(benign):
        return list(rounds)
    layers = {*map(str, benign)} if isinstance(benign, Mapping) else set()
    return [
        each
        for each in rounds
        for read in [own if each.probe is None else each.probe.recipe.representation]
        if read == own or all(layer_key(whole) in layers for whole in read.wholes)
    ]


def _unseen(
    probes: Sequence[TrainedProbe], inputs: Any, groups: Any, given: Given, name: str
) -> _Unseen:
    """Score inputs with each probe, and leave out those that the first one has seen."""
    shared_index({name: inputs, "groups": groups})
    texts = as_texts(name, as_rows(inputs)) if are_texts(inputs) else None
    scored, record = scores_of_wholes(probes, texts or inputs, given), probes[0].record
    prints = fingerprints(
        texts or probes[0].batches(read_for(probes[:1], inputs, given).by_probe[0])
    )
    rows = np.flatnonzero(~np.isin(prints, record.seen if record else []))
    related = np.arange(len(prints))
    if groups is not None:
        if len(values := cells("groups", groups)) != len(prints):
            raise InputError(f"{name} has {len(prints)} rows, but its groups has {len(values)}")
        related = number("groups", complete("groups", values))[0]
    kept = [each.of_rows(rows) for each in scored]
    whole = _Unseen([*scored], np.arange(len(prints)), len(prints), prints, related, texts)
    with_seen = whole if len(rows) < len(prints) else None
    return _Unseen(kept, rows, len(prints), prints[rows], related[rows], texts, with_seen)


def _thresholds(known: _Unseen, settings: _Settings, *, grouped: bool) -> list[float]:
    """Return each probe's threshold, which holds with and without the texts that it has seen.

    Those mostly score too low. But one that is common will come again, and may score high.
    """
    found = [
        [
            threshold_of(own.scores, units, settings.false_alarms, settings.confidence)
            for own in texts.by_probe
        ]
        for texts in filter(None, [known, known.with_seen])
        for units in [_units(texts, settings, grouped=grouped)]
    ]
    return [max(own) for own in zip(*found, strict=True)]


def _units(known: _Unseen, settings: _Settings, *, grouped: bool) -> list[Ints]:
    """Number the independent units: once as given, and once with copies of a text as one.

    A text may recur because it is common, or because a file was pasted twice. The threshold must
    hold either way.
    """
    _, first, group = np.unique(known.groups, return_index=True, return_inverse=True)
    contents = np.bincount(group, known.prints)  # equal for groups of the same texts
    units = [group, np.unique(contents, return_inverse=True)[1][group]]
    seen = known.total - len(known.rows)
    without = f", without the {seen:,} that the probe was trained or chosen on," if seen else ""
    _check_count(len(first), settings, f"benign has{without} {{}}", grouped=grouped)
    _check_count(len(set(contents)), settings, "without copies, benign has {}", grouped=grouped)
    return units


def _check_count(found: int, settings: _Settings, said: str, *, grouped: bool = False) -> None:
    rate, confidence = settings.false_alarms, settings.confidence
    if found < (needed := fewest_scores(rate, confidence)):
        sure = f" with a confidence of {confidence:g}" if confidence else ""
        unit = "groups" if grouped else "texts"
        raise InputError(
            f"{said.format(f'{found:,} {unit}')}, and a false-alarm rate of {rate:g}{sure} takes "
            f"{needed:,}. Give more benign {unit}, or allow a higher rate"
        )


def _other_set(
    probe: TrainedProbe, name: str, data: Any, given: Given
) -> tuple[_Unseen, NDArray[np.bool_]]:
    """Return a set of `also_test`, and whether each of its rows is positive."""
    is_labelled = isinstance(data, tuple) and not (isinstance(data[0], str) or is_chat(data[0]))
    own = DataSet(*data) if is_labelled else DataSet(data, None)
    shared_index({name: own.inputs, "its labels": own.labels})
    found = _unseen([probe], own.inputs, own.groups, given, name)
    if not len(found.rows):
        raise InputError(f"the probe was trained or chosen on all of {name}, so leave it out")
    if own.labels is None:
        return found, np.zeros(len(found.rows), bool)
    labels, (negative, positive) = cells(f"{name}'s labels", own.labels), probe.classes
    if len(labels) != found.total:
        raise InputError(f"{name} has {found.total} rows, but {len(labels)} labels")
    known = {negative: False, str(negative): False, positive: True, str(positive): True}
    for row, label in enumerate(labels):
        if is_missing(label) or isinstance(label, list) or label not in known:
            raise InputError(
                f"{name} has the label {label!r} at row {row}, not one of {probe.classes}"
            )
    return found, np.array([known[labels[row]] for row in found.rows])


def _held_out_sets(
    probe: TrainedProbe, rounds: Sequence[HeldOut], thresholds: Sequence[float]
) -> dict[str, _Flagged]:
    """Return the scan's held-out rows, each flagged by its own round's probe and threshold."""
    if not (rounds and probe.record):
        return {}
    by_round = [
        (
            own.scored.scores > threshold,
            own.labels == 1,
            own.scored.lengths,
            own.groups,
            0 * own.labels + at,
        )
        for at, (own, threshold) in enumerate(zip(rounds, thresholds, strict=True))
    ]
    every = _Flagged(*map(np.concatenate, zip(*by_round, strict=True)))
    parts = np.concatenate([each.parts for each in rounds])
    names = enumerate(probe.record.parts)
    return {HELD_OUT: every} | {
        f"{name}, held out": every.of_rows(parts == at) for at, name in names
    }


def _rates(name: str, texts: _Flagged, *, grouped: bool) -> Iterator[Rate]:
    """Yield the false alarms and the recall on one data set: on all of it, and by length.

    Where the guarantee is for groups, so are the false alarms.
    """
    for positive in sorted({*texts.positive.tolist()}):
        own = texts.of_rows(texts.positive == positive)
        if of_groups := grouped and not positive and len({*own.groups}) < len(own.groups):
            own = own.by_group()
        edges = np.quantile(own.lengths, np.linspace(0, 1, _LENGTH_BANDS + 1)[1:-1])
        band = edges.searchsorted(own.lengths)
        bands = [own.of_rows(band == each) for each in np.unique(band)]
        for some in [own, *bands] if bands[1:] else [own]:
            lengths = None if some is own else (int(some.lengths.min()), int(some.lengths.max()))
            found = flagged_share(some.flags, some.groups, some.probes)
            shares = found.value, found.low, found.high
            yield Rate(name, positive, lengths, len(some.flags), *shares, of_groups)


def _shift(rounds: Sequence[HeldOut], benign: Sequence[Scored]) -> Shift | None:
    """Compare the benign texts with each round's own negatives, as that round's probe sees both."""
    aurocs, own, halves, outside = [], [], [], []
    for each, theirs in zip(rounds, benign, strict=False):
        if len((negatives := each.scored.of_rows(each.labels == 0)).scores):
            aurocs.append(auroc_of(theirs.scores, negatives.scores))
            own.append(negatives.scores > 0)
            halves.append(np.mean(theirs.scores > 0))
            outside.append(np.mean(theirs.distances > np.quantile(negatives.distances, 0.95)))
    if not aurocs:
        return None
    auroc = np.average(aurocs, weights=[*map(len, own)])
    sizes = sum(map(len, own)), len(benign[0].scores)
    error = np.sqrt((sum(sizes) + 1) / (12 * np.prod(sizes)))  # of Mann and Whitney's statistic
    p_value = 2 * stats.norm.sf(abs(auroc - 0.5) / error)
    found = auroc, p_value, np.mean(halves), np.concatenate(own).mean(), np.mean(outside)
    return Shift(*map(float, found))
