"""The rows of probing-predict: from a part of a table to its scores, and those as CSV."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probing.api.loading import load_probe
from probing.core.objectives import OBJECTIVES
from probing.corpus.spans import marks_in
from probing.corpus.tables import parts
from probing.corpus.tables.raw_table import RawTable, Wanted
from probing.corpus.tables.table_input import PartSize, TableFile
from probing.corpus.tables.text_table import named_cells, texts_of
from probing.corpus.tables.vector_table import ARRAY, array_parts, vectors_of
from probing.devices import resolve_device
from probing.encoders.encoder_spec import SPANS
from probing.errors import InputError
from probing.report.sheet import csv_bytes
from probing.training.trained import TrainedProbe

_OF_A_MONITOR = ("score", "flag", "first_alarm", "alarm_token")
_TOKEN_BYTES = 1 << 28  # of a part's token vectors in float32, at four characters a token


@dataclass(frozen=True)
class Inputs:
    """The table to score, and the role of each of its columns."""

    file: TableFile
    text: str
    spans: Sequence[str]
    vectors: str | None
    keep: Sequence[str]
    pair: Sequence[str] = ()
    prompt: str | None = None

    @property
    def is_array(self) -> bool:
        return self.file.suffix == ".npy"

    @property
    def vector_column(self) -> str | None:
        return ARRAY if self.is_array else self.vectors

    def parts(self, size: PartSize) -> Iterator[RawTable]:
        if self.is_array:
            if self.keep or self.vectors:
                raise InputError(f"{self.file.path} has no columns for --keep or --vectors to name")
            return array_parts(self.file, size)
        offsets = [] if marks_in(self.spans) else self.spans
        read = [*self.pair, *filter(None, [self.prompt])] or [self.vectors or self.text]
        needed = [*dict.fromkeys([*read, *offsets, *self.keep])]
        wanted = Wanted(needed, [self.text] if self.vectors else [], labelled=False)
        return parts.read_parts(self.file, wanted, size)


class Scorer:
    """A saved probe or monitor, which scores one part after another with its model kept loaded."""

    def __init__(
        self, path: Path, inputs: Inputs, model: str | None, device: str,
        *, trust_code: bool, trust_remote_code: bool,
    ) -> None:  # fmt: skip
        saved: Any = load_probe(path, trust_code=trust_code)
        self._monitor = None if isinstance(saved, TrainedProbe) else saved
        self._probe: TrainedProbe = saved if self._monitor is None else saved.probe
        self._objective = OBJECTIVES[self._probe.recipe.data.objective]
        self._inputs, self._options = inputs, {"model": model} if model else {}
        self._check_inputs(path)
        self._probe.to(resolve_device(device)).trust_remote_code = trust_remote_code
        self.has_scored = False
        self.empty = 0  # rows that had nothing to score

    @property
    def part_size(self) -> PartSize:
        """The size of a part. It is smaller where a vector is held for every token."""
        read = self._probe.recipe.representation
        if self._inputs.vector_column or not (read.by_token or self._monitor):
            return parts.PART
        characters = _TOKEN_BYTES // (read.width * max(len(read.mix), 1))
        return replace(parts.PART, characters=min(parts.PART.characters, characters))

    def table(self, part: RawTable) -> pd.DataFrame:
        """Return each row's line, kept columns, text and scores."""
        inputs, shown = self._inputs, {}
        if inputs.pair:
            shown = {n: texts_of(part, n) for n in (*filter(None, [inputs.prompt]), *inputs.pair)}
        elif inputs.text in part.columns and inputs.text != inputs.vector_column:
            shown["text"] = texts_of(part, inputs.text, inputs.spans)
        given: dict[int, Any]
        if inputs.pair:
            given = {
                row: own for row, own in enumerate(zip(*shown.values(), strict=True)) if all(own)
            }
        elif inputs.vector_column:
            given = self._vectors(part, inputs.vector_column)
        else:
            given = {row: text for row, text in enumerate(shown["text"]) if text}
        self.empty += len(part.lines) - len(given)
        scores = self._scores(part, given).set_axis([*given])
        if len(given) < len(part.lines):  # as objects, whole numbers and flags stay so beside a gap
            exact = {name: object for name in scores if scores[name].dtype.kind != "f"}
            scores = scores.astype(exact).reindex(range(len(part.lines)))
        columns: dict[str, Sequence[Any]] = {"line": part.lines}
        for name in dict.fromkeys(inputs.keep):
            if not (name in shown or ("text" in shown and name == inputs.text)):
                heading = part.headings.get(name) or name
                while heading in {*columns, *shown, *scores}:
                    heading = f"input_{heading}"
                columns[heading] = [*map(_copied, named_cells(part, name))]
        return pd.concat([pd.DataFrame(columns | shown, dtype=object), scores], axis=1)

    def _check_inputs(self, path: Path) -> None:
        recipe, inputs = self._probe.recipe, self._inputs
        if self._objective.of_sentences:
            raise InputError(
                f"{path} is a structural probe ({recipe.data.objective}), which scores the words "
                "of a sentence together, not rows. Use probing.load_probe and its predict"
            )
        if recipe.data.contrast != bool(inputs.pair[1:]) or (inputs.prompt and not inputs.pair):
            raise InputError(
                f"{path} compares the texts of a pair, so give --pair two or more columns"
                if recipe.data.contrast
                else "--pair and --prompt are for a probe of pairs"
            )
        if inputs.vector_column:
            if inputs.pair:
                raise InputError("--pair compares texts. For vectors, use the probe's compare")
            if inputs.spans or self._options:
                raise InputError("--spans and --model are for texts, and do not go with vectors")
        elif self._probe.reader is None and not self._options:
            raise InputError(
                f"{path} knows no model to read texts with; give --vectors COLUMN, or a .npy file"
            )
        elif inputs.spans and recipe.representation.spacing != SPANS:
            raise InputError(f"{path} reads whole texts, so leave out --spans")
        elif not inputs.spans and recipe.representation.spacing == SPANS:
            raise InputError(
                f"{path} reads spans, so give --spans: columns of offsets, or marks like '<e1>'"
            )

    def _vectors(self, part: RawTable, name: str) -> dict[int, Any]:
        found = vectors_of(part, name, by_token=self._probe.recipe.representation.by_token)
        given = {row: vector for row, vector in enumerate(found) if vector is not None}
        # A probe of some heads or neurons also takes the whole layer that they are in.
        widths = [self._probe.features]
        if len(own := self._probe.recipe.representation.parts) == 1:
            widths.append(own[0].vectors.width)
        for row, vector in given.items():
            if (width := vector.shape[-1]) not in widths:
                raise part.error(
                    row, f"{name} has {width} numbers, but this probe reads {widths[0]}"
                )
            widths = [width]
        return given

    def _scores(self, part: RawTable, given: dict[int, Any]) -> pd.DataFrame:
        try:
            return self._score([*given.values()])
        except InputError as error:
            # The model names a text by its first words, which several rows may share.
            texts = {row: getattr(each, "text", each) for row, each in given.items()}
            named = [
                r for r, t in texts.items() if isinstance(t, str) and f"{t!r:.60}" in str(error)
            ]
            for row in named:
                try:
                    self._score([given[row]])
                except InputError as own:
                    raise part.error(row, str(own)) from None
            raise

    def _compared(self, rows: list[tuple[str, ...]]) -> pd.DataFrame:
        """Return the column whose text the probe prefers, and each one's probability."""
        names, columns = self._inputs.pair, [*zip(*rows, strict=True)]
        chances = np.empty((0, len(names)))
        if rows:
            prompt = columns.pop(0) if self._inputs.prompt else None
            chances = self._probe.compare(*columns, prompt=prompt, **self._options)
        table = pd.DataFrame(chances, columns=[f"p_{name}" for name in names])
        table.insert(0, "prediction", [names[at] for at in chances.argmax(1)])
        return table

    def _score(self, given: list[Any]) -> pd.DataFrame:
        self.has_scored |= bool(given)
        as_table = given and isinstance(given[0], np.ndarray) and given[0].ndim == 1
        inputs = np.stack(given) if as_table else given
        if self._inputs.pair:
            return self._compared(given)
        if self._monitor:
            if not given:
                return pd.DataFrame(columns=_OF_A_MONITOR)
            checked: pd.DataFrame = self._monitor.check(inputs, **self._options)
            return checked[[*_OF_A_MONITOR]]
        classes, objective = self._probe.classes, self._objective
        outputs = np.empty((0, len(classes)))
        if given:
            outputs = self._probe.outputs(inputs, **self._options)
        if (chances := objective.probabilities(outputs)) is None:
            headings = [f"prediction_{name}" for name in classes] if classes[1:] else ["prediction"]
            return pd.DataFrame(outputs, columns=headings)
        table = pd.DataFrame(chances, columns=[f"p_{name}" for name in classes])
        table.insert(0, "prediction", objective.named(objective.guesses(outputs), classes))
        return table


def csv_part(table: pd.DataFrame, *, header: bool) -> bytes:
    if header:
        return csv_bytes(table)
    # Numbered columns make a header of one line, whatever the real one holds.
    return csv_bytes(table.set_axis(range(table.shape[1]), axis=1)).partition(b"\n")[2]


def _copied(cell: Any) -> Any:
    """Return a kept cell for CSV. A negative number is no formula, and so needs no apostrophe."""
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, str) and cell.startswith("-"):
        with suppress(InvalidOperation):
            if (number := Decimal(cell)).is_finite() and str(number) == cell:
                return number
    return cell
