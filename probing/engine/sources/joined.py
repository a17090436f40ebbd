"""Several corpora or tables as one source: some to train on, and some to test on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain

import numpy as np

from probing.core.examples import Examples, Ints
from probing.core.objectives.numbering import check_overlap, renumbered
from probing.core.spec import SPLITS, Data, Representation, Split, digest
from probing.corpus.repeats import identities, with_repeats
from probing.encoders.vectors import concatenated
from probing.engine.sources.texts import TextSource
from probing.engine.sources.treebank import CorpusSource
from probing.engine.sources.vectors import ModelSource
from probing.errors import InputError
from probing.training.workload import OnDemand, Workload

Single = CorpusSource | TextSource


@dataclass(frozen=True, eq=False)
class Part:
    """A split of a source, as one of the pieces that are joined."""

    source: Single
    split: Split
    alone: bool  # no other split of it is used

    @cached_property
    def reading(self) -> ModelSource:
        return self.source.reading

    @property
    def examples(self) -> Examples:
        return self.reading.subject.examples

    @cached_property
    def chosen(self) -> Ints:
        return self.examples.numbers(self.split)

    @cached_property
    def words(self) -> Ints:
        """The words that its examples read."""
        return np.unique(self.examples.rows[self.chosen])

    @cached_property
    def sentence_of(self) -> Ints:
        """The sentence of each word of the whole source."""
        sentences = self.reading.subject.words
        return np.repeat(np.arange(len(sentences)), [*map(len, sentences)])

    def own(self, vectors: Sequence[Representation]) -> list[Representation]:
        """Name these vectors as this source does, which has its own spacing if read as written."""
        spacing = self.source.describe([-1])[0].spacing
        return [replace(each, spacing=spacing) for each in vectors]

    def read(self, vectors: Sequence[Representation]) -> tuple[ModelSource, Ints]:
        """Return a source of its words' vectors, and their rows. A test split may be read alone."""
        whole = self.reading
        if not self.alone or all(whole.disk(each)[2] for each in self.own(vectors)):
            return whole, self.words
        kept, given = np.unique(self.sentence_of[self.words]), whole.subject
        words = [given.words[at] for at in kept]
        cut = replace(given, words=words, where=lambda at: given.where(kept[at]))
        rows = np.flatnonzero(np.isin(self.sentence_of, kept)).searchsorted(self.words)
        return ModelSource(cut, digest([whole.digest, kept.tolist()]), whole.cache), rows


@dataclass(frozen=True, eq=False)
class JoinedSource:
    """Train and dev of the `trained` sources, with the test split of the `tested` ones."""

    trained: Sequence[Single]
    tested: Sequence[Single]
    erasure = subject = None

    @cached_property
    def data(self) -> Data:
        every = [each.data for each in (*self.trained, *self.tested)]
        if len({each.objective for each in every}) > 1:
            raise InputError("some of these data have several labels an example, and some have one")
        sides = [[each.data for each in side] for side in (self.trained, self.tested)]
        trained, tested = ("+".join(each.lang for each in side) for side in sides)
        return replace(
            every[0],
            lang=trained,
            tested_on=tested if sides[0] != sides[1] else "",
            digest=digest([[each.digest for each in side] for side in sides]),
            labeller=" and ".join(dict.fromkeys(each.labeller for each in every if each.labeller)),
        )

    def describe(
        self, layers: Sequence[int], *, residual: bool = False
    ) -> tuple[Representation, ...]:
        found = [each.describe(layers, residual=residual) for each in (*self.trained, *self.tested)]
        return tuple(
            own[0]
            if len(set(own)) == 1
            else replace(own[0], spacing=digest([each.spacing for each in own]))
            for own in zip(*found, strict=True)
        )

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        files = {p.read([representation])[0].disk(*p.own([representation])) for p in self._parts}
        return self.data.digest, sum(size for _, size, _ in files), all(f[2] for f in files)

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        examples, loaded, held = self._examples, dict[Single, Workload](), []
        for part in self._parts if representations else ():
            (source, rows), own = part.read(representations), part.own(representations)
            loaded[part.source] = loaded.get(part.source) or source.load(own, device)
            held.append([(loaded[part.source].vectors[each], rows) for each in own])
        by_name = dict(zip(representations, zip(*held, strict=True), strict=True))
        vectors = OnDemand(by_name, concatenated)  # filling the cache must not copy every layer
        unknown = sum(max(each.unknown_words.values()) for each in loaded.values())
        return Workload(examples, vectors, dict.fromkeys(representations, unknown))

    @cached_property
    def _parts(self) -> list[Part]:
        return [
            Part(source, split, source not in self.trained)
            for split in SPLITS
            for source in (self.tested if split == "test" else self.trained)
        ]

    @cached_property
    def _examples(self) -> Examples:
        parts, first = self._parts, self._parts[0].examples
        if len({part.examples.rows.shape[1] for part in parts}) > 1:
            raise InputError("some of these data have one span an example, and some have two")
        classes = tuple(dict.fromkeys(name for part in parts for name in part.examples.classes))
        check_overlap([(part.source.data.lang, part.examples.classes) for part in parts])
        offsets = accumulate((len(part.words) for part in parts), initial=0)
        labels, rows, sentences, forms, texts = [], [], [], [], []
        for at, (part, offset) in enumerate(zip(parts, offsets, strict=False)):
            own, words = part.examples, part.reading.subject.words
            labels.append(renumbered(own.labels[part.chosen], own.classes, classes))
            rows.append(offset + part.words.searchsorted(own.rows[part.chosen]))
            sentences += [(at, each) for each in own.sentences[part.chosen].tolist()]
            spelt = [*chain.from_iterable(words)]
            forms += [spelt[word] for word in part.words]
            texts += [getattr(words[s], "text", words[s]) for s in part.sentence_of[part.words]]
        by_split = {split: [p for p in parts if p.split == split] for split in SPLITS}
        ends = [0, *accumulate(sum(len(p.chosen) for p in own) for own in by_split.values())]
        joined = Examples(
            classes=classes,
            labels=np.concatenate(labels),
            rows=np.concatenate(rows),
            sentences=identities(sentences),
            splits={split: slice(*ends[at : at + 2]) for at, split in enumerate(SPLITS)},
            forms=None if first.forms is None else identities(forms),
            unlabelled={
                s: sum(p.examples.unlabelled[s] for p in own) for s, own in by_split.items()
            },
            running_text=first.running_text,
            facts=_facts(parts) | _shared_groups(by_split["train"], by_split["test"]),
            spellings=forms if first.spellings else None,
        )
        return with_repeats(joined, [identities(texts)])


def _facts(parts: Sequence[Part]) -> dict[str, float]:
    """Merge the sources' facts: counts add up, and of shares the worst is kept."""
    found: dict[str, float] = {}
    for own in {part.source: part.examples.facts for part in parts}.values():
        for name, value in own.items():
            join = sum if name in ("ignored", "missing") else max
            found[name] = join([found.get(name, 0), value])
    return found


def _shared_groups(train: Sequence[Part], test: Sequence[Part]) -> dict[str, float]:
    """Return the share of test examples whose group another table trains on, as a fact."""

    def groups(parts: Sequence[Part]) -> list[object]:
        named = [(p.source.groups, p.chosen) for p in parts if isinstance(p.source, TextSource)]
        return [own[at] for own, chosen in named if own for at in chosen]

    known, tested = set(groups(train)), groups(test)
    shared = sum(group in known for group in tested)
    return {"shared_groups": shared / len(tested)} if shared else {}
