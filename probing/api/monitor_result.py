"""What `probing.monitor` returns: a probe with a threshold, to flag texts and watch models."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probing.api.results import Answer
from probing.core.damage import DamagedLine
from probing.core.examples import Floats
from probing.core.records import Result
from probing.core.windows import combined, first_above
from probing.corpus.chats import Chat
from probing.errors import InputError
from probing.files import expand_home, publish
from probing.findings import Estimate, analyse
from probing.findings.monitors import Alarms, TokenScores
from probing.findings.text import lines
from probing.interventions.live import Live, watch
from probing.report.document import Shaded
from probing.report.folder import write_report
from probing.report.monitor import in_plain_text, shaded
from probing.report.terminal import summary
from probing.store import NewerFormat, from_line, to_line
from probing.torch_state import plain_torch
from probing.training.probe_file import MONITOR_FILE
from probing.training.probe_inputs import Given, are_texts
from probing.training.token_scores import (
    NOT_FOR_TOKENS,
    in_parts,
    scores_by_token,
    scores_of_wholes,
    window_of,
)
from probing.training.trained import TrainedProbe

_PIECES_SOUGHT = 8  # in a text, to see where its scores begin
_FAR_LONGER = 2  # times the longest benign text

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class ShadedTexts:
    """Texts with each token shaded by its score. A notebook shows them, and `print` marks them."""

    _block: Shaded

    def __repr__(self) -> str:
        return lines(in_plain_text(self._block))

    def _repr_html_(self) -> str:
        from probing.report.page import block_alone

        return block_alone(self._block)


@dataclass(frozen=True, repr=False, eq=False)
class Monitor(Answer):
    """A probe with a threshold. Print it for its guarantee, and the recall that is left.

    Scores are log odds. Methods that take texts also take the `model`, `tokenizer` and `mask` of
    the probe's `predict`.
    """

    probe: TrainedProbe
    _told: set[str] = field(default_factory=set)  # the warnings that were logged

    @classmethod
    def of(
        cls, probe: TrainedProbe, result: Result, shown: Mapping[str, Sequence[str]], given: Given
    ) -> Self:
        """Return the monitor of a result. Its page shows these texts, by what they are."""
        bare = cls(analyse([result]), probe)
        abouts = [about for about, texts in shown.items() for _ in texts]
        if not abouts or window_of(probe) is None:
            return bare
        found = bare._by_token([text for texts in shown.values() for text in texts], given)
        examples = [replace(each, about=about) for each, about in zip(found, abouts, strict=True)]
        return cls(analyse([result], shown=examples), probe)

    @classmethod
    def opened(cls, probe: TrainedProbe, line: str, path: str | Path) -> Self:
        try:
            result = from_line(line.encode(), needs_checksum=True)
        except (DamagedLine, NewerFormat) as error:
            raise InputError(f"the monitor in {path} cannot be read: {error}") from None
        return cls(analyse([result]), probe)

    @property
    def threshold(self) -> float:
        """A text is flagged if its score is above this."""
        return self._alarms.stored.threshold

    @property
    def false_alarms(self) -> float:
        """The rate that is guaranteed."""
        return self._alarms.stored.false_alarms

    @property
    def recall(self) -> Estimate | None:
        """The share of held-out positives that is flagged, unless there were none."""
        found = self._alarms.recall
        return Estimate(found.value, found.low, found.high) if found else None

    @property
    def rates(self) -> pd.DataFrame:
        """The false alarms and the recall on each data set: in all, and by length."""
        return self._alarms.table

    def flag(self, inputs: Any, **given: Any) -> NDArray[np.bool_]:
        """Return whether each text raises an alarm."""
        return self.scores(inputs, **given) > self.threshold

    @plain_torch()
    def scores(self, inputs: Any, **given: Any) -> Floats:
        """Return the score of each whole text."""
        (scored,) = scores_of_wholes([self.probe], inputs, Given(**given))
        self._check_length(scored.lengths.max())
        return scored.scores

    def token_scores(self, inputs: Any, **given: Any) -> list[Floats]:
        """Return an array for each text, with the score of each token that the probe reads."""
        return [each.scores for each in self._by_token(inputs, Given(**given))]

    def check(self, inputs: Any, **given: Any) -> pd.DataFrame:
        """Return a row for each text: its `score` and `flag`, and where the first alarm is raised.

        `first_alarm` is a place in `token_scores`, and `alarm_token` the token there.
        """
        places: list[int | None]
        if window_of(self.probe) is None:
            scores = self.scores(inputs, **given)
            places, tokens = [None] * len(scores), list[str | None]([None]) * len(scores)
        else:
            found = self._by_token(inputs, Given(**given))
            scores, places = np.array([each.score for each in found]), [f.alarm for f in found]
            tokens = [None if each.alarm is None else each.pieces[each.alarm] for each in found]
        columns = {"score": scores, "flag": scores > self.threshold}
        alarms = {"first_alarm": pd.array(places, "Int64"), "alarm_token": pd.array(tokens, object)}
        return pd.DataFrame(
            columns | alarms, inputs.index if isinstance(inputs, pd.Series) else None
        )

    def show(self, texts: Any, **given: Any) -> ShadedTexts:
        """Return the texts with each token shaded by its score, and the first alarm marked."""
        return ShadedTexts(shaded(self._alarms, self._by_token(texts, Given(**given))))

    def watch(self, model: Any, *, layer: int | None = None) -> AbstractContextManager[Live]:
        """Score each token that a loaded model reads, inside a `with` block.

        The model gives what it would give unwatched, and is left as it was. For several monitors,
        open a block for each. A probe that was trained on your own vectors needs their `layer`.
        """
        self._check_tokens()
        checks_length = self._check_length if self._alarms.unit == "tokens" else None
        return watch(self.probe, self.threshold, model, layer, checks_length)

    def save(self, path: str | Path) -> Path:
        """Write the monitor as a safetensors file, which `probing.load_probe` opens."""
        with publish(path := expand_home(path)) as file:
            file.write(self._as_bytes())
        return path

    def report(self, path: str | Path, texts: Any = None, **given: Any) -> Path:
        """Write the report into a folder, or its page to a .html file. It also shows `texts`."""
        if texts is None:
            return super().report(path)
        shown = [*self._by_token(texts, Given(**given)), *self._alarms.shown]
        return replace(self, _findings=analyse([self._alarms.result], shown=shown)).report(path)

    def __repr__(self) -> str:
        return summary(self._findings, tabled=False)

    @property
    def _alarms(self) -> Alarms:
        return self._findings.monitors[0]

    def _as_bytes(self) -> bytes:
        return self.probe.as_bytes(to_line(self._alarms.result).decode().strip())

    def _write_folder(self, folder: Path) -> Path:
        return write_report(self._findings, folder, stored={MONITOR_FILE: self._as_bytes()}).page

    @plain_torch()
    def _by_token(self, inputs: Any, given: Given) -> list[TokenScores]:
        self._check_tokens()
        window, found = window_of(self.probe), list[TokenScores]()
        for some in in_parts(inputs):
            tokens = scores_by_token(self.probe, some, given)
            counts = np.array([len(scores) for _, scores in tokens])
            if window is None:
                wholes = self.scores(some, **vars(given))
            else:
                wholes = combined(np.concatenate([scores for _, scores in tokens]), counts, window)
                in_characters = self._alarms.unit != "tokens" and are_texts(some)
                self._check_length(max(map(len, some)) if in_characters else counts.max())
            texts = some if are_texts(some) else [""] * len(tokens)
            for (pieces, scores), whole, text in zip(tokens, wholes.tolist(), texts, strict=True):
                alarm = None if window is None else first_above(scores, window, self.threshold)
                about = f"text {len(found)}"
                found.append(
                    TokenScores(
                        about,
                        pieces,
                        scores,
                        whole,
                        whole > self.threshold,
                        alarm,
                        _lead(text, pieces),
                    )
                )
        return found

    def _check_tokens(self) -> None:
        if window_of(self.probe) is None:
            self._tell_once(NOT_FOR_TOKENS)

    def _check_length(self, length: float) -> None:
        if 0 < _FAR_LONGER * (longest := self._alarms.stored.longest) < length:
            self._tell_once(
                f"A text is over twice as long as the longest benign one ({longest:,} "
                f"{self._alarms.unit}), so the false-alarm rate is not guaranteed for it. Set the "
                "threshold on benign texts as long as those that you watch"
            )

    def _tell_once(self, warning: str) -> None:
        if warning not in self._told:
            self._told.add(warning)
            log.warning("%s", warning)


def _lead(text: str, pieces: Sequence[str]) -> str:
    """Return what a plain text has before these pieces, which are all the rest of it."""
    rest = r"\s*".join(re.escape(piece.strip()) for piece in pieces[:_PIECES_SOUGHT])
    found = re.match(rf"(?s)(.{{0,40}}?)\s*{rest}", text)
    return found[1] if found and not isinstance(text, Chat) else ""
