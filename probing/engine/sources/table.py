"""A table of texts and an encoder, as the source of a job's workload."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from probing.core.spec import Data, Erasure, Representation, content_hash, digest
from probing.corpus import Examples, LangSpec, TargetSpec
from probing.corpus.spans import cut_share
from probing.encoders import EncoderSpec, describe
from probing.engine.sources.model import SubjectSource
from probing.engine.values import Several
from probing.errors import InputError
from probing.interventions.subject import Subject
from probing.training.workload import Workload

if TYPE_CHECKING:  # these import pandas
    from probing.corpus.tables.text_table import TextTable
    from probing.encoders.texts import Layout

DEV_FOLDS = 6  # where a table has no dev rows, one of this many parts of train is


class TableSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    kind: Literal["table", "edges"] = "table"
    text: str = "text"
    group: str | None = None
    split_column: str | None = None
    split_seed: Annotated[int, Field(strict=True, ge=0)] = 0
    spans: Several[str] | None = None  # columns of offsets, or marks
    encoding: str | None = None
    sheet: str | None = None

    @property
    def has_spans(self) -> bool:
        return self.kind == "edges" or bool(self.spans)


@dataclass(frozen=True, eq=False)
class TableSource:
    data: Data
    examples: Examples
    texts: list[str]  # of each example
    layout: "Layout"
    encoder: EncoderSpec
    cache: Path
    erasure: Erasure | None
    groups: list[str | None] | None  # of each example, as the table names them

    @classmethod
    def read(
        cls,
        lang: LangSpec,
        spec: TableSpec,
        target: TargetSpec,
        encoder: EncoderSpec,
        cache: Path,
        erase: TargetSpec | None,
        *,
        only_test: bool,
    ) -> Self:
        """If `only_test` will be read, a table that names no splits is all test."""
        # These import pandas, which other jobs do without.
        from probing.corpus.concepts import erasing
        from probing.corpus.folds import draw_folds
        from probing.corpus.repeats import identities, with_repeats
        from probing.corpus.rows import Rows
        from probing.corpus.span_rows import text_groups
        from probing.encoders.texts import lay_out, spec_kind

        if erase and (erase.kind != "column" or spec.kind == "edges"):
            raise InputError("corpus=table erases a column: erase=column erase.column=NAME")
        table, target = _read(lang, spec, target, encoder, erase, only_test)
        assert lang.path
        groups = text_groups(table.texts, table.groups, table.splits) if spec.has_spans else None
        rows = Rows.of(
            table.labels, table.groups if groups is None else groups, target.objective, gaps=True
        )
        if not only_test:  # a test set may well have one row of each class
            rows.check_classes_recur()
        seed: int | None = spec.split_seed
        if only_test:
            splits = table.splits or ["test"] * rows.total
            seed, split = None, rows.given_splits(splits, None, ["test"])
        elif table.splits is None:
            split = rows.drawn_splits(spec.split_seed)
        elif 1 in (split := rows.given_splits(table.splits, None, ("train", "test"))):
            seed = None
        else:
            train = np.flatnonzero(split == 0)
            folds = draw_folds(rows.labels[train], rows.group[train], DEV_FOLDS, spec.split_seed)
            split[train[folds == 0]] = 1

        texts = [table.texts[row] for row in rows.kept]
        examples = with_repeats(rows.examples(split), [identities(table.texts)])
        erasure = None
        if erase:
            examples, erasure = erasing(examples, table.erase, rows.total, erase.objective)
        order, layout = rows.kept.searchsorted(examples.rows[:, 0]), lay_out(texts)
        examples = replace(examples, rows=layout.rows[order])
        if spec.has_spans:
            forms = identities(span for sentence in layout.words for span in sentence)
            facts = {**examples.facts, "cut": cut_share(texts)}
            examples = replace(examples, forms=forms, facts=facts)
        data = rows.data(split, None, seed)
        content = digest([data.digest, layout.digest, examples.classes])
        if spec.has_spans:  # the layout lists them by text, not by row
            content = digest([content, content_hash(layout.rows)])
        data = replace(
            data, lang=lang.path.stem, corpus="table", target=target.name, digest=content
        )
        reader = spec_kind(texts)(**dict(encoder))
        named = table.groups and [table.groups[row] for row in rows.kept[order]]
        own = [texts[at] for at in order]
        return cls(data, examples, own, layout, reader, cache, erasure, named)

    def describe(
        self, layers: Sequence[int], *, residual: bool = False
    ) -> tuple[Representation, ...]:
        return describe(self.encoder.at_residual() if residual else self.encoder, layers)

    @property
    def subject(self) -> Subject:
        return Subject(self.encoder, self.layout.words, self.examples, self.layout.where)

    @property
    def reading(self) -> SubjectSource:
        return SubjectSource(self.subject, self.layout.digest, self.cache)

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        return self.reading.disk(representation)

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        return self.reading.load(representations, device)


def _read(
    lang: LangSpec, spec: TableSpec, target: TargetSpec, encoder: EncoderSpec,
    erase: TargetSpec | None, only_test: bool,
) -> tuple["TextTable", TargetSpec]:  # fmt: skip
    """The table, and what its labels are called."""
    from probing.corpus.tables.table_input import TableFile
    from probing.corpus.tables.text_table import Columns, read_edge_table, read_text_table

    if spec.kind == "edges" and target == TargetSpec():  # its labels have no column to choose
        target = TargetSpec(kind="column", column="label")
    if lang.path is None or target.kind != "column" or encoder.kind != "transformer":
        labels = " target=column target.column=NAME" * (spec.kind == "table")
        raise InputError(
            f"corpus={spec.kind} needs lang=custom lang.path=FILE{labels}, and a Hugging Face "
            "encoder"
        )
    if spec.kind == "edges":
        table = read_edge_table(lang.path, target.objective)
        several = any(isinstance(each, list) for each in table.labels)
        if several and target.objective in (None, "classes"):
            target = target.model_copy(update={"objective": "multilabel"})
        return table, target
    columns = Columns(
        spec.text, target.columns, spec.group, spec.split_column, spec.spans or (), target.objective
    )
    if erase:
        columns = replace(columns, erase=erase.columns, erase_objective=erase.objective)
    file = TableFile(lang.path, spec.encoding, spec.sheet)
    return read_text_table(file, columns, optional=only_test), target
