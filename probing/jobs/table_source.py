"""A table of texts and an encoder, as the source of a job's workload."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from probing.corpus import Examples, LangSpec, TargetSpec
from probing.errors import InputError
from probing.features import EncoderSpec, describe
from probing.features.encoder_spec import TextEncoderSpec
from probing.interventions.subject import Subject
from probing.jobs.subject_source import SubjectSource
from probing.spec import Data, Erasure, Representation, digest
from probing.training.workload import Workload

DEV_FOLDS = 6  # where a table has no dev rows, one of this many parts of train is


class TableSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    kind: Literal["table"] = "table"
    text: str = "text"
    group: str | None = None
    split_column: str | None = None
    split_seed: Annotated[int, Field(strict=True, ge=0)] = 0


@dataclass(frozen=True, eq=False)
class TableSource:
    data: Data
    examples: Examples
    texts: list[str]
    texts_digest: str
    encoder: TextEncoderSpec
    cache: Path
    erasure: Erasure | None

    @classmethod
    def read(
        cls,
        lang: LangSpec,
        spec: TableSpec,
        target: TargetSpec,
        encoder: EncoderSpec,
        cache: Path,
        erase: TargetSpec | None,
    ) -> Self:
        # These import pandas, which other jobs do without.
        from probing.corpus.concepts import erasing
        from probing.corpus.folds import draw_folds
        from probing.corpus.repeats import identities, with_repeats
        from probing.corpus.rows import Rows
        from probing.corpus.text_table import read_text_table
        from probing.features.texts import texts_digest

        if lang.path is None or target.kind != "column" or encoder.kind != "transformer":
            raise InputError(
                "corpus=table needs lang=custom lang.path=FILE target=column target.column=NAME, "
                "and a Hugging Face encoder"
            )
        table = read_text_table(lang.path, spec.text, target.columns, spec.group, spec.split_column)
        rows = Rows.of(table.labels, table.groups, target.objective, gaps=True)
        rows.check_classes_recur()
        seed: int | None = spec.split_seed
        if table.splits is None:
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
            if erase.kind != "column":
                raise InputError("corpus=table erases a column: erase=column erase.column=NAME")
            other = read_text_table(lang.path, spec.text, erase.columns, None, None).labels
            examples, erasure = erasing(examples, other, rows.total, erase.objective)
        examples = replace(examples, rows=rows.kept.searchsorted(examples.rows), openings=None)
        data, inputs = rows.data(split, None, seed), texts_digest(texts)
        content = digest([data.digest, inputs, examples.classes])
        data = replace(
            data, lang=lang.path.stem, corpus="table", target=target.name, digest=content
        )
        reader = TextEncoderSpec(**encoder.model_dump())
        return cls(data, examples, texts, inputs, reader, cache, erasure)

    def describe(
        self, layers: Sequence[int], *, residual: bool = False
    ) -> tuple[Representation, ...]:
        return describe(self.encoder.at_residual() if residual else self.encoder, layers)

    @cached_property
    def subject(self) -> Subject:
        from probing.features.texts import as_sentences

        words, where = as_sentences(self.texts)
        return Subject(self.encoder, words, self.examples, where)

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        return SubjectSource(self.subject, self.texts_digest, self.cache).disk(representation)

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        source = SubjectSource(self.subject, self.texts_digest, self.cache)
        return source.load(representations, device)
