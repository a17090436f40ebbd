"""Labelled texts and an encoder as a source, from Python or from a job's table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from probing.core.contrasts import contrasted
from probing.core.spec import ANSWER, Data, Erasure, Representation, content_hash, digest
from probing.corpus import Examples, LangSpec, TargetSpec
from probing.corpus.chats import outline_of
from probing.corpus.prompts import rivals_of
from probing.corpus.spans import Spanned, cut_share
from probing.encoders.description import describe
from probing.encoders.encoder_spec import EncoderSpec
from probing.engine.sources.vectors import InMemory, ModelSource
from probing.engine.values import USUAL_FOLDS, Several
from probing.errors import InputError
from probing.interventions.subject import Subject
from probing.training.workload import OnDemand, Workload

if TYPE_CHECKING:  # these import pandas
    from probing.corpus.dataset import Dataset
    from probing.corpus.tables.text_table import TextTable
    from probing.encoders.texts import Layout


class TableSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    kind: Literal["table", "edges"] = "table"
    text: str = "text"
    group: str | None = None
    split_column: str | None = None
    find_groups: StrictBool = True  # where `group` is not given
    split_seed: Annotated[int, Field(strict=True, ge=0)] = 0
    spans: Several[str] | None = None  # columns of offsets, or marks
    pair: Several[str] | None = None  # the columns of the good text, and of one bad text or more
    prompt: str | None = None  # the column that those answer
    encoding: str | None = None
    sheet: str | None = None

    @property
    def has_spans(self) -> bool:
        return self.kind == "edges" or bool(self.spans)


@dataclass(frozen=True, eq=False)
class TextSource:
    """Labelled texts, chats or spans, and the encoder that reads them."""

    data: Data
    dataset: "Dataset"
    examples: Examples  # with the rows of the feature table
    texts: list[str]  # of each example
    layout: "Layout"
    encoder: EncoderSpec
    cache: Path | None
    named_groups: bool = False  # whether the user gave the groups
    in_memory: InMemory = field(default_factory=dict)
    beyond: Mapping[str, Any] = field(default_factory=dict)  # further columns of its table

    @classmethod
    def of(
        cls, dataset: "Dataset", texts: Sequence[str], encoder: EncoderSpec, cache: Path | None,
        *, lang: str, target: str,
    ) -> Self:  # fmt: skip
        """Join a data set to the `texts` of all its rows. Only the labelled ones are read."""
        from probing.corpus.repeats import identities, with_repeats
        from probing.encoders.texts import lay_out, spec_kind  # these import pandas

        kept = dataset.rows.kept
        labelled = [texts[row] for row in kept]
        examples = with_repeats(dataset.examples, [identities(map(_with_rivals, texts))])
        order, layout = kept.searchsorted(examples.rows[:, 0]), lay_out(labelled)
        examples = replace(examples, rows=layout.rows[order])
        content = digest([dataset.data.digest, layout.digest, examples.classes])
        if isinstance(labelled[0], Spanned):
            forms = identities(span for sentence in layout.words for span in sentence)
            facts = {**examples.facts, "cut": cut_share(labelled)}
            examples = replace(examples, forms=forms, facts=facts)
            # The layout lists spans by text, not by row.
            content = digest([content, content_hash(layout.rows)])
        if any(outlines := [*map(outline_of, labelled)]):
            content = digest([content, outlines])
        data = replace(dataset.data, lang=lang, corpus="table", target=target, digest=content)
        reader = spec_kind(labelled)(**dict(encoder))
        return cls(data, dataset, examples, [labelled[at] for at in order], layout, reader, cache)

    @property
    def erasure(self) -> Erasure | None:
        return self.dataset.erasure

    @property
    def groups(self) -> list[Any] | None:
        """The name of each example's group, if the user gave them."""
        rows = self.dataset.rows
        numbers = rows.group[rows.kept.searchsorted(self.dataset.examples.rows[:, 0])]
        return [rows.group_names[at] for at in numbers] if self.named_groups else None

    def describe(
        self, layers: Sequence[int], *, residual: bool = False
    ) -> tuple[Representation, ...]:
        return describe(self.encoder.at_residual() if residual else self.encoder, layers)

    def embeddings(self) -> Self:
        """Return the source of a fair baseline. One token alone may be the same in every text."""
        if self.describe([0], residual=True)[0].pooling not in ("first", "last"):
            return self
        return replace(self, encoder=self.encoder.model_copy(update={"pooling": "mean"}))

    @property
    def subject(self) -> Subject:
        return Subject(self.encoder, self.layout.words, self.examples, self.layout.where)

    @property
    def reading(self) -> ModelSource:
        return ModelSource(self.subject, self.layout.digest, self.cache, self.in_memory)

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        return self.reading.disk(representation)

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        workload = self.reading.load(representations, device)
        if (items := self.examples.items) is not None:
            by_row, whole = items[self.examples.rows[:, 0].argsort()], workload.vectors

            def contrast(name: Representation) -> Any:
                return (
                    whole[name]
                    if name.pooling == ANSWER
                    else contrasted(np.asarray(whole[name]), by_row)
                )

            return replace(workload, vectors=OnDemand({name: name for name in whole}, contrast))
        if representations and any(map(outline_of, self.texts)):
            return replace(workload, marked=self._in_passages)
        return workload

    @cached_property
    def _in_passages(self) -> list[list[bool]]:
        """A flag for each token of each example, which is true inside a marked passage."""
        from probing.encoders.transformer.opening import Runner  # slow to import
        from probing.encoders.transformer.text_tokens import TextTokenizer

        runner = Runner(self.encoder, self.describe([-1]), "cpu")
        if self.encoder.truncate and runner.tokenizer.truncation_side == "left":
            raise InputError("spans cannot be placed in texts whose start is cut; shorten them")
        tokenize, rows = TextTokenizer(runner, runner.wanted), self.examples.rows[:, 0].tolist()
        pairs = zip(self.texts, map(self.layout.where, rows), strict=True)
        return [tokenize.in_passages(*pair) for pair in pairs]


def _with_rivals(text: str) -> object:
    """Return what makes a text a repeat. That of a pair repeats only if the whole pair does."""
    return (text, frozenset(rivals_of(text))) if rivals_of(text) else text


def read_table_source(
    lang: LangSpec, spec: TableSpec, target: TargetSpec, erase: TargetSpec | None,
    encoder: EncoderSpec, cache: Path, beyond: Sequence[str] = (), **division: Any,
) -> TextSource:  # fmt: skip
    """Read the table that a job names. `division` holds further arguments of `Dataset.of`."""
    from probing.corpus.dataset import Dataset  # imports pandas, which other jobs do without

    if spec.pair:
        if erase or beyond:
            raise InputError("corpus.pair goes with neither erase nor beyond")
        return _read_pairs(lang, spec, encoder, cache, division["folds"])
    if erase and (erase.kind != "column" or spec.kind == "edges"):
        raise InputError("corpus=table erases a column: erase=column erase.column=NAME")
    table, target = _read(lang, spec, target, encoder, erase, beyond, division["only_test"])
    groups: Any = table.groups if table.groups is not None or spec.find_groups else False
    dataset = Dataset.of(
        table.labels, groups=groups, splits=table.splits, objective=target.objective,
        seed=spec.split_seed, texts=table.texts, **division,
    ).erasing(table.erase, erase.objective if erase else None)  # fmt: skip
    name = lang.path.stem if lang.path else ""
    source = TextSource.of(dataset, table.texts, encoder, cache, lang=name, target=target.name)
    return replace(source, named_groups=table.groups is not None, beyond=table.beyond)


def _read_pairs(
    lang: LangSpec, spec: TableSpec, encoder: EncoderSpec, cache: Path, folds: int | None
) -> TextSource:
    from probing.corpus.tables.pair_table import PairColumns  # imports pandas
    from probing.corpus.tables.table_input import TableFile

    if lang.path is None or encoder.kind != "transformer":
        raise InputError("corpus.pair needs lang=custom lang.path=FILE, and a Hugging Face encoder")
    columns = PairColumns(spec.pair or (), spec.prompt, spec.group, spec.split_column)
    table = columns.read(TableFile(lang.path, spec.encoding, spec.sheet))
    groups = table.groups if table.groups is not None or spec.find_groups else False
    folds = folds or (None if table.splits else USUAL_FOLDS)
    dataset = table.items.dataset(groups, table.splits, folds=folds, seed=spec.split_seed)
    return TextSource.of(
        dataset, table.items.inputs, encoder, cache, lang=lang.path.stem, target="pairs"
    )


def _read(
    lang: LangSpec, spec: TableSpec, target: TargetSpec, encoder: EncoderSpec,
    erase: TargetSpec | None, beyond: Sequence[str], only_test: bool,
) -> tuple["TextTable", TargetSpec]:  # fmt: skip
    """Return the table, and the target with what the file settles of it."""
    from probing.corpus.tables.table_input import TableFile
    from probing.corpus.tables.text_table import Columns, read_edge_table, read_text_table

    if spec.kind == "edges" and target == TargetSpec():  # its labels have no column to choose
        target = TargetSpec(kind="column", column="label")
    if lang.path is None or target.kind != "column" or encoder.kind != "transformer":
        labels = " target=column target.column=NAME" if spec.kind == "table" else ""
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
    columns = replace(columns, beyond=beyond)
    if erase:
        columns = replace(columns, erase=erase.columns, erase_objective=erase.objective)
    file = TableFile(lang.path, spec.encoding, spec.sheet)
    return read_text_table(file, columns, optional=only_test), target
