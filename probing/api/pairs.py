"""`probing.scan_pairs`: minimal pairs and multiple choice, beside the model's own answer."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from pydantic import StrictBool

from probing.api.answering import (
    SharedSettings,
    answer_of,
    encoders_of,
    store_for,
)
from probing.api.data_sets import DataSet, own_arrays
from probing.api.scan_result import Scans
from probing.api.sites import Sites, array_sites, text_sites, transfer_set
from probing.core.contrasts import contrasted
from probing.core.interventions import FEWEST_CONTROLS
from probing.core.permutation import SHUFFLES
from probing.core.spec import Probe
from probing.corpus.cells import (
    Column,
    Splits,
    named_columns,
    shared_index,
    split_of_each,
)
from probing.corpus.dataset import Dataset, Groups
from probing.corpus.pairs import Items, by_correct
from probing.devices import Device, resolve_device
from probing.encoders.last_model import last_model_kept
from probing.encoders.vectors import dense
from probing.engine.grid import Grid, named_probes
from probing.engine.pair_sites import READINGS
from probing.engine.question import Question, TransferSet, breakdowns_of
from probing.engine.sources.vectors import InMemory
from probing.engine.values import USUAL_FOLDS, Several, Wanted, chosen_keys
from probing.errors import InputError
from probing.grouping import group_by
from probing.option_names import advice
from probing.torch_state import plain_torch
from probing.training.options import TrainerOptions
from probing.training.probe_inputs import are_texts

if TYPE_CHECKING:  # imports scikit-learn
    from probing.api.encoder import Encoder

_SHUFFLES_A_RIVAL = 100  # for each other paradigm, so that a corrected p can still fall to 0.02


class _Settings(SharedSettings, title="scan_pairs"):
    pooling: Several[Literal["last", "mean", "difference", "reply"]] | None
    probe: Literal["logistic", "means"]
    standardize: StrictBool
    untrained: StrictBool


@advice()
@plain_torch()
def scan_pairs(
    good: Any,
    bad: Any = None,
    *,
    model: Any = None,
    prompt: Any = None,
    correct: Column | None = None,
    paradigm: Column | None = None,
    layers: Wanted = "all",
    pooling: str | Sequence[str] | None = None,
    groups: Groups = None,
    splits: Splits | None = None,
    also_test: Mapping[str, tuple[Any, ...]] | None = None,
    scores_by: Any = None,
    probe: str = "logistic",
    untrained: bool = False,
    C: float | Sequence[float] | None = None,
    standardize: bool = True,
    folds: int | None = None,
    shuffles: int = SHUFFLES,
    steering_controls: int = FEWEST_CONTROLS,
    seed: int = 0,
    cache: str | Path | None = None,
    device: Device = "cpu",
    **reading: Any,
) -> Any:
    """Find whether a model's vectors tell the good text of each pair from the bad one.

    The model's own preference comes as a baseline. Returns a `Scan`, or with `paradigm`, `Scans`.
    The arguments that are not listed are those of `scan`, with a value for each pair.

    Args:
        good, bad: texts or chats. For several bad ones, give a list in each row or a table of
            columns. Without a model: two arrays [pairs, width], or two dicts of them by layer.
        prompt: a text or chat for each pair, or one for all. `good` and `bad` are then its answers.
        correct: for multiple choice, each row's correct answer: its number from 0, its letter or
            its text. The first argument then holds each row's choices, and `bad` is left out.
        paradigm: each pair's phenomenon. Each is scanned apart, with p-values corrected for all.
        pooling: where to read: "last", "mean", or "difference" for the first token in which the
            texts differ. By default the best of those on held-out pairs. Chats also take "reply".
        also_test: other pairs for the best probe, by name: (good, bad) or (good, bad, prompt).
    """
    settings = _Settings(
        pooling=pooling, probe=probe, C=C, standardize=standardize, untrained=untrained,
        folds=folds, shuffles=shuffles, steering_controls=steering_controls, seed=seed,
    )  # fmt: skip
    options = TrainerOptions(accelerator=resolve_device(device))
    encoders = encoders_of(model, reading, cache, device)
    given = {"prompt": prompt, "correct": correct, "paradigm": paradigm, "scores_by": scores_by}
    index = shared_index(
        dict(named_columns(good=good, bad=bad, groups=groups, splits=splits, **given))
    )
    if (correct is None) == (bad is None):
        raise InputError("give good and bad, or else each row's choices with correct=")
    if not encoders and (pooling or untrained or prompt is not None):
        raise InputError(
            "pooling, prompt and untrained: only for texts and a model, not for vectors"
        )
    good, bad = (good, bad) if correct is None else by_correct(good, correct)
    items = _items(good, bad, prompt, has_model=bool(encoders))
    index = pd.RangeIndex(len(items)) if index is None else index
    columns = {
        "groups": groups
        if groups is False or groups is None
        else _by_item(items, "groups", groups),
        "splits": None
        if splits is None
        else np.array(split_of_each(splits, len(items), index), object),
    }
    by_column = breakdowns_of(scores_by, len(items))
    suite = {"pairs": np.arange(len(items))}
    if paradigm is not None:
        names = _by_item(items, "paradigm", paradigm)
        suite = {
            n: np.array(own)
            for n, own in group_by(range(len(items)), lambda at: str(names[at])).items()
        }
    asking = _Asking(
        settings, encoders, layers, _other_pairs(also_test, bool(encoders)), len(suite)
    )

    asked = {}
    for name, rows in suite.items():  # every question is checked before the first is answered
        own = {key: c if c is None or c is False else c[rows] for key, c in columns.items()}
        parts = {key: [column[row] for row in rows] for key, column in by_column.items()}
        try:
            asked[name] = asking.of(name, items.of_items(rows), parts, **own)
        except InputError as error:
            raise error if paradigm is None else InputError(f"{name}: {error}") from None
    root = store_for(encoders, cache)
    with last_model_kept() if also_test or len(suite) > 1 else nullcontext():
        answers = {
            name: answer_of(*each, index[suite[name]], settings, options, root)
            for name, each in asked.items()
        }
    return answers["pairs"] if paradigm is None else Scans.of(answers)


def _by_item(items: Items, name: str, column: Any) -> Any:
    values = np.empty(len(items), object)
    values[items.item] = pd.Series(items.by_row(name, column), dtype=object)
    return values


def _items(good: Any, bad: Any, prompt: Any = None, *, has_model: bool) -> Items:
    """Return pairs of texts or, without a model, pairs of vectors as their contrasts."""
    if has_model:
        return Items.of_texts(good, bad, prompt)
    if are_texts(good):
        raise InputError('good holds texts, so name a model to read them: model="gpt2"')
    first: Any = next(iter(good.values()), []) if isinstance(good, Mapping) else good
    count = np.shape(first)[-2] if np.ndim(first) > 1 else len(first)
    sides = own_arrays("good", good, count), own_arrays("bad", bad, count)
    if len({(*((key, named.width) for key, (named, _) in side.items()),) for side in sides}) > 1:
        raise InputError("good and bad need the same layers and widths")
    item = np.repeat(np.arange(count), 2)
    stacked = {key: np.stack([dense(side[key][1]) for side in sides], 1) for key in sides[0]}
    tables = {key: each.reshape(len(item), -1) for key, each in stacked.items()}
    return Items(tables.get(None, tables), item)


def _other_pairs(given: Any, has_model: bool) -> dict[str, Items]:
    if not isinstance(given or {}, Mapping):
        raise InputError('also_test must be a dict, such as {"irregular": (good, bad)}')
    found = {}
    for name, each in (given or {}).items():
        try:
            if not isinstance(each, tuple | list) or len(each) not in (2, 3):
                raise InputError("it must be (good, bad) or (good, bad, prompt)")
            shared_index(dict(zip(("good", "bad", "prompt"), each, strict=False)))
            found[str(name)] = _items(*each, has_model=has_model)
        except InputError as error:
            raise InputError(f"also_test[{name!r}]: {error}") from None
    return found


@dataclass(frozen=True)
class _Asking:
    """The arguments that all the paradigms of one call share."""

    settings: _Settings
    encoders: Sequence["Encoder"]
    layers: Wanted
    also_test: Mapping[str, Items]
    paradigms: int
    in_memory: InMemory = field(default_factory=dict)

    def of(
        self,
        name: str,
        items: Items,
        by_column: Mapping[str, Sequence[str]],
        groups: Any,
        splits: Any,
    ) -> tuple[Question, Dataset]:
        settings, name = self.settings, name.encode(errors="replace").decode()
        folds = settings.folds or (USUAL_FOLDS if splits is None else None)
        dataset = items.dataset(groups, splits, folds=folds, seed=settings.seed)
        sites = self._sites(name, items, dataset)
        probes = named_probes([settings.probe], {"C": settings.C}, [Probe()])
        in_order = [] if dataset.examples.items is None else dataset.examples.items.tolist()
        data = replace(sites.data, suite=self.paradigms)
        question = Question(
            data, sites.probed, Grid(probes, standardize=settings.standardize),
            max(settings.shuffles, _SHUFFLES_A_RIVAL * (self.paradigms - 1)), settings.seed,
            embeddings=sites.embeddings, untrained=sites.untrained, texts=sites.texts,
            transfer=[self._transfer(*each, dataset, sites) for each in self.also_test.items()],
            answers=sites.answers,
            breakdowns={key: [column[at] for at in in_order] for key, column in by_column.items()},
        )  # fmt: skip
        return question, dataset

    def _sites(self, name: str, items: Items, dataset: Dataset) -> Sites:
        if not self.encoders:
            arrays = own_arrays("good", _contrasts(items), len(items.item))
            return array_sites(dataset, arrays, chosen_keys(self.layers, [*arrays], "good"), name)
        own = [each.pooling for each in self.encoders if each.pooling]
        readings = self.settings.pooling or own[:1] or READINGS
        return text_sites(
            dataset, items.inputs, self.layers, name, self.encoders, self.in_memory,
            untrained=self.settings.untrained, readings=readings,
        )  # fmt: skip

    def _transfer(self, name: str, items: Items, dataset: Dataset, sites: Sites) -> TransferSet:
        other = DataSet(items.texts or _contrasts(items), items.labels, items.item)
        found = transfer_set(name, other, DataSet(None, None), dataset.rows, sites)

        def read(*given: Any) -> tuple[Any, float]:
            vectors, repeated = found.read(*given)
            return contrasted(np.asarray(vectors), items.item), repeated

        return replace(found, items=items.item, read=read)


def _contrasts(items: Items) -> Any:
    if isinstance(items.inputs, dict):
        return {key: contrasted(table, items.item) for key, table in items.inputs.items()}
    return contrasted(items.inputs, items.item)
