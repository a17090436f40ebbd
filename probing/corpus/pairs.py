"""Minimal pairs and multiple choice as rows: one for each text, which knows its rivals."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from probing.core.contrasts import CLASSES
from probing.core.examples import Ints
from probing.corpus.cells import cells, complete, is_missing
from probing.corpus.chats import Chat, is_chat
from probing.corpus.dataset import Dataset
from probing.corpus.dependence import FEWEST_RUNS, Dependence, sketch_texts, sketch_vectors
from probing.corpus.prompts import Rival, answered
from probing.corpus.repeats import identities, vector_identities
from probing.errors import InputError

FEWEST_ITEMS = 15
_WORD = re.compile(r"\w+(?:['\u2019]\w+)*|[^\w\s]")


@dataclass(frozen=True, eq=False)
class Items:
    """The rows of all items, end to end. Each item's good one comes first."""

    inputs: Any  # texts, or else vectors: an array, or a dict of them by layer
    item: Ints  # of each row

    @classmethod
    def of_texts(cls, good: Any, bad: Any, prompt: Any = None) -> Self:
        """Read a good text for each item, with one bad text or several, and perhaps a prompt."""
        goods = cells("good", good)
        bads, prompts = _as_many("bad", bad, len(goods), wide=True), [prompt] * len(goods)
        if prompt is not None and not (isinstance(prompt, str) or is_chat(prompt)):
            prompts = _as_many("prompt", prompt, len(goods))
        texts, sizes = list[str](), []
        for row, (first, others, asked) in enumerate(zip(goods, bads, prompts, strict=True)):
            several = isinstance(others, list | tuple) and not is_chat(others)
            given = [first, *(filter(_is_given, others) if several else [others])]
            try:
                texts += _item(given, asked, has_prompt=prompt is not None)
            except InputError as error:
                raise InputError(f"row {row}: {error}") from None
            sizes.append(len(given))
        return cls(texts, np.repeat(np.arange(len(sizes)), sizes))

    def __len__(self) -> int:
        return int(self.item.max(initial=-1)) + 1

    @property
    def labels(self) -> list[str]:
        return [CLASSES[is_good] for is_good in (np.diff(self.item, prepend=-1) > 0).tolist()]

    @property
    def texts(self) -> list[str] | None:
        return self.inputs if isinstance(self.inputs, list) else None

    def of_items(self, chosen: Ints) -> Self:
        rows = np.flatnonzero(np.isin(self.item, chosen))
        if isinstance(self.inputs, dict):
            inputs: Any = {key: table[rows] for key, table in self.inputs.items()}
        else:
            inputs = [self.inputs[row] for row in rows] if self.texts else self.inputs[rows]
        return replace(self, inputs=inputs, item=np.unique(self.item[rows], return_inverse=True)[1])

    def by_row(self, name: str, column: Any) -> list[Any]:
        """Return a column that has a value for each item, with that value in each of its rows."""
        values = complete(name, _as_many(name, column, len(self)))
        return [values[item] for item in self.item.tolist()]

    def dataset(self, groups: Any, splits: Any, **division: Any) -> Dataset:
        """Divide the items, none of which is torn. Without groups, related ones stay together."""
        if len(self) < FEWEST_ITEMS:
            raise InputError(f"there are {len(self)} pairs, and {FEWEST_ITEMS} are needed")
        of_rows, facts = None if splits is None else self.by_row("splits", splits), {}
        if groups is None:
            found = self._dependence()
            facts = found.facts
            groups = found.groups if splits is None else [*zip(found.groups, splits, strict=True)]
        related = self.item if groups is False else self.by_row("groups", groups)
        made = Dataset.of(
            self.labels, groups=related, splits=of_rows, objective="classes", **division
        )
        examples = made.examples
        examples = replace(
            examples, items=self.item[examples.rows[:, 0]], facts={**examples.facts, **facts},
            as_independent=groups is False, given_rows=self.item[examples.rows[:, 0]],
        )  # fmt: skip
        return replace(made, data=replace(made.data, contrast=True), examples=examples)

    def _dependence(self) -> Dependence:
        """Find the items that are copies, that share a text, or whose contrasts come in runs."""
        starts = np.flatnonzero(np.diff(self.item, prepend=-1))
        if self.texts:
            ends = [*starts[1:], len(self.item)]
            wholes = [" ".join(self.texts[a:b]) for a, b in zip(starts, ends, strict=True)]
            of_items, of_rows = sketch_texts(wholes), sketch_texts(self.texts)
            same = identities(map(str, self.texts))
        else:
            tables = self.inputs.values() if isinstance(self.inputs, dict) else [self.inputs]
            of_items = sketch_vectors(np.add.reduceat(np.abs(each), starts) for each in tables)
            of_rows = sketch_vectors(tables)
            same = vector_identities(of_rows)
        means = np.add.reduceat(of_rows, starts) / np.bincount(self.item)[:, None]
        found = Dependence.of_items(of_items, of_rows[starts] - means, self.item, same)
        if len(sizes := np.bincount(found.copies)) < FEWEST_RUNS:
            raise InputError(
                f"{sizes.max():,} of the {len(self):,} pairs are linked by texts that they share, "
                "so a probe could score by remembering those. Give groups, or groups=False to "
                "allow that"
            )
        return found


def by_correct(choices: Any, correct: Any) -> tuple[list[Any], list[list[Any]]]:
    """Return each row's correct choice and its others, given its number from 0, letter or text."""
    rows = cells("choices", choices, wide=True)
    good, bad = [], []
    for row, (own, key) in enumerate(
        zip(rows, _as_many("correct", correct, len(rows)), strict=True)
    ):
        if not isinstance(own, list | tuple) or is_chat(own):
            raise InputError(f"row {row}: with correct=, each row needs a list of its choices")
        places = {at for at, each in enumerate(own) if isinstance(key, str) and each == key}
        if isinstance(key, str) and re.fullmatch(r"\(?[A-Za-z]\)?", key.strip()):
            places.add(ord(key.strip(" ()").upper()) - ord("A"))
        elif re.fullmatch(r"\d{1,3}(\.0)?", str(key).strip()):
            places.add(int(float(key)))
        places = {at for at in places if at < len(own) and _is_given(own[at])}
        if len(places) != 1:
            fault = "could be either of two" if places else "is none of its"
            raise InputError(
                f"row {row}: the correct choice {key!r:.60} {fault} choices {own!r:.100}. Give its "
                "number from 0, its letter or its text"
            )
        (at,) = places
        good.append(own[at])
        bad.append([*own[:at], *own[at + 1 :]])
    return good, bad


def giveaway(texts: Sequence[str], labels: Ints, items: Ints) -> tuple[str, float, float]:
    """Return the word that best tells the good text from all others.

    With it come the shares of the items in which it marks the good text, and the bad ones.
    """
    words = [set(_WORD.findall(text.lower())) for text in texts]
    of_good, of_bad = Counter[str](), Counter[str]()
    by_item = pd.Series(range(len(texts))).groupby(items).agg(list)
    for rows in by_item:
        (good,), bad = ([words[r] for r in rows if labels[r] == side] for side in (1, 0))
        of_good.update(good.difference(*bad))
        of_bad.update(set.intersection(*bad) - good)
    word = max(sorted(of_good | of_bad), key=lambda w: abs(of_good[w] - of_bad[w]), default="")
    return word, of_good[word] / len(by_item), of_bad[word] / len(by_item)


def _as_many(name: str, column: Any, count: int, *, wide: bool = False) -> list[Any]:
    values = cells(name, column, wide=wide)
    if len(values) != count:
        raise InputError(f"{name} has {len(values):,} rows, but there are {count:,} pairs")
    return values


def _is_given(text: Any) -> bool:
    """Return whether a cell holds a choice. Questions with fewer choices leave some empty."""
    return is_chat(text) or not (text is None or is_missing(text) or text == "")


def _item(given: Sequence[Any], prompt: Any, *, has_prompt: bool) -> list[str]:
    """Return one item's texts, each of which knows the prompt and the other texts."""
    asked = Chat.of(prompt, "the prompt") if is_chat(prompt) else prompt
    if has_prompt and not isinstance(asked, str):
        raise InputError(f"the prompt is {asked!r:.60}, which is no text")
    texts = [Chat.of(each, "a chat") if is_chat(each) else each for each in given]
    texts = [str(each) if has_prompt and type(each) is int else each for each in texts]
    if len(texts) < 2 or not all(isinstance(each, str) and each.strip() for each in texts):
        raise InputError(f"it needs a good text and a bad one, but has {given!r:.100}")
    if has_prompt:
        texts = [answered(asked, each) for each in texts]
    return [Rival.among(texts, at, asked) for at in range(len(texts))]
