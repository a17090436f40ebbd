"""Amnesic probing (Elazar et al. 2021): erasing the labels inside a running model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from probing.core.examples import Examples, Floats, Ints
from probing.core.objectives import OBJECTIVES
from probing.core.records import Ablated, Result
from probing.core.spec import Fit, Representation, Split
from probing.encoders.extraction import model_reading
from probing.encoders.reading import ModelReading, Words
from probing.encoders.transformer.lower_blocks import LowerBlocks, blocks_to_skip
from probing.encoders.transformer.opening import Runner
from probing.encoders.transformer.sites import Change, Tap, editable
from probing.errors import InputError
from probing.interventions.behaviour import Numbered, Observer, check_finite
from probing.interventions.control_erasers import Concept, Control, ControlErasers, UnitSums
from probing.interventions.erasure_check import HeldOutVectors
from probing.interventions.subject import Subject
from probing.progress import progress_bar
from probing.torch_state import plain_torch
from probing.training.erasure import EraserFit, on_device
from probing.training.run import provenance

_SENTENCES_AT_ONCE = 512  # sorted by length together


class Marked(NamedTuple):
    """A batch. Its T open tokens, in order, are those that an eraser is fitted on and changes."""

    inputs: list[Numbered]
    open: Tensor  # [inputs, longest]
    tokens: Tensor  # [M], among the T: those that are pooled into an example's vector
    examples: Tensor  # [M]
    weights: Tensor  # [M], adding up to 1 for each example


class Marks:
    """A finder of the tokens that carry each example's label, and of those to change."""

    def __init__(
        self, reading: ModelReading, observer: Observer, words: Words, examples: Examples
    ) -> None:
        self._reading, self._observer, self._examples = reading, observer, examples
        self._starts = np.cumsum([0, *map(len, words)])
        self.sentence_of: Ints = self._starts.searchsorted(examples.rows[:, 0], "right") - 1
        self._example_of = np.full(self._starts[-1], -1)
        self._example_of[examples.rows[:, 0]] = np.arange(len(examples.rows))
        # A decoder's first position holds a huge vector that attention rests on, whatever the text.
        self._first = int(observer.causal)

    def batches(self, split: Split) -> Iterator[Marked]:
        sentences = np.unique(self.sentence_of[self._examples.splits[split]]).tolist()
        for start in range(0, len(sentences), _SENTENCES_AT_ONCE):
            some = sentences[start : start + _SENTENCES_AT_ONCE]
            inputs = [Numbered(at, each) for at in some for each in self._reading.inputs([at])]
            pieces = Counter(example for each in inputs for _, example in self._pooled(each))
            yield from (self._marked(batch, pieces) for batch in self._observer.batches(inputs))

    def spared_share(self) -> float:
        """Return the share of test examples that erasure spares, counting each by its pieces."""
        test, spared = self._examples.numbers("test"), 0.0
        for sentence in np.unique(self.sentence_of[test]).tolist() if self._first else ():
            for each in self._reading.inputs([sentence]):
                first = (row for at, row in zip(each.positions, each.rows, strict=True) if not at)
                labelled = (r for r in first if self._example_of[self._starts[sentence] + r] >= 0)
                spared += sum(1 / each.rows.count(row) for row in labelled)
        return spared / len(test)

    def _pooled(self, given: Numbered) -> list[tuple[int, int]]:
        """Return the input's positions that are pooled into an example, each with that example."""
        examples = self._example_of[self._starts[given.number] + np.array(given.input.rows, int)]
        pairs = zip(given.input.positions, examples.tolist(), strict=True)
        return [(at, example) for at, example in pairs if at >= self._first and example >= 0]

    def _marked(self, inputs: list[Numbered], pieces: Counter[int]) -> Marked:
        found = [(row, *pair) for row, each in enumerate(inputs) for pair in self._pooled(each)]
        rows, positions, examples = torch.tensor(found, dtype=torch.long).view(-1, 3).T
        opened = self._text_of(inputs)
        opened[rows, positions] = True
        tokens = opened.flatten().cumsum(0).view_as(opened)[rows, positions] - 1
        weights = torch.tensor([1 / pieces[each] for *_, each in found], dtype=torch.float64)
        return Marked(inputs, opened, tokens, examples, weights)

    def _text_of(self, inputs: Sequence[Numbered]) -> Tensor:
        positions = torch.arange(max(len(each.input.ids) for each in inputs))
        ends = torch.tensor([(each.input.text.start, each.input.text.stop) for each in inputs])
        return (positions >= ends[:, :1].clamp(min=self._first)) & (positions < ends[:, 1:])


@dataclass
class _Erasure:
    """An eraser, and what it has done to the test batches so far."""

    control: Control  # of the real labels too, which match themselves
    measures: list[Floats] = field(default_factory=list)
    # Two sums of squares: of what it changes, and of the vectors about their mean.
    change: float = 0.0
    total: float = 0.0


class _Fitted(NamedTuple):
    """What one pass over the corpus leaves of one layer."""

    real: EraserFit
    units: UnitSums
    held_out: HeldOutVectors


class Ablator:
    """A runner of ablations. It fits all layers' erasers in one pass, then tests each layer.

    What the features [examples, q] of `confounds` predict of the labels is not erased.
    """

    @plain_torch()
    def __init__(
        self, subject: Subject, confounds: Floats | None, fits: Sequence[Fit], device: str
    ) -> None:
        if subject.examples.rows.shape[1] > 1:
            raise InputError(
                "a label of two words or spans lies in no one token, to be erased there"
            )
        layers = list(dict.fromkeys(fit.representation for fit in fits))
        self._concept = Concept.of(subject.examples, confounds)
        self._is_partial = confounds is not None
        self._subject, self._layers, self._device = subject, layers, device
        self._runner = runner = Runner(
            subject.encoder, [each.wholes[0] for each in layers], device, whole=True
        )
        reading = model_reading(subject.encoder, runner, subject.words, subject.where)
        self._unknown_words = reading.unknown_words
        self._observer = Observer(runner, subject.behaviour)
        self._observer.need_tokens("ablate")
        with runner.opened.running():
            taps = [editable(runner.opened.stack, tap) for tap in runner.taps]
        self._taps = dict(zip(layers, taps, strict=True))
        self._marks = Marks(reading, self._observer, subject.words, subject.examples)

    @plain_torch()
    def run(self, fits: Sequence[Fit]) -> list[Result]:
        """Return the results of fits that all erase one layer."""
        layer, examples = fits[0].representation, self._subject.examples
        summary = OBJECTIVES[fits[0].data.objective].summary(examples)
        about = summary, provenance(self._device), self._unknown_words
        fitted, labels = self._fitted[layer], examples.labels[examples.splits["train"]]
        real = fitted.real.eraser()
        controls = ControlErasers(real, fitted.real, fitted.units, labels)
        seeds = (fit.task_seed for fit in fits)  # None for the real labels
        erasures = [_Erasure(Control(real) if s is None else controls.draw(s)) for s in seeds]
        self._measure(layer, erasures)
        return [
            Result(fit, "solved", 0, 0, (), None, None, *about, ablated=self._ablated(fit, each))
            for fit, each in zip(fits, erasures, strict=True)
        ]

    def _measure(self, layer: Representation, erasures: Sequence[_Erasure]) -> None:
        """Run each test batch under all erasers in turn, and the blocks below the layer once."""
        tap, total = self._taps[layer], len(self._intact[1]) * len(erasures)
        below = blocks_to_skip(self._runner.opened, tap)
        with progress_bar(f"Erasing layer {layer.layer}", total, "input", leave=False) as bar:
            for marked in self._marks.batches("test"):
                lower = LowerBlocks(below)
                for each in erasures:
                    edit = [(tap, self._erasing(tap, _columns(layer), each, marked))]
                    each.measures.append(self._observer.measure(marked.inputs, edit, lower))
                    bar.update(len(marked.inputs))

    def _ablated(self, fit: Fit, erasure: _Erasure) -> Ablated:
        fitted, (blocks, counts, intact) = self._fitted[fit.representation], self._intact
        eraser, erased = erasure.control.eraser, np.concatenate(erasure.measures)
        check_finite(erased, f"layer {fit.representation.layer} erased")
        totals = np.bincount(blocks, counts).astype(int)
        intact_sums, erased_sums = (np.bincount(blocks, of)[totals > 0] for of in (intact, erased))
        checked, data = fit.task_seed is None, fit.data
        if self._is_partial:  # what is left of the labels is numbers
            data = replace(data, objective="numbers", f1_without=())
        return Ablated(
            behaviour=self._observer.name,
            counts=tuple(totals[totals > 0].tolist()),
            intact_sums=tuple(intact_sums.tolist()),
            erased_sums=tuple(erased_sums.tolist()),
            rank=len(eraser.proj_right),
            moved=erasure.change / erasure.total if erasure.total else 0.0,
            spared=self._marks.spared_share(),
            before=fitted.held_out.scores(data, None) if checked else None,
            after=fitted.held_out.scores(data, eraser) if checked else None,
            stretch=erasure.control.stretch,
            frequency_gap=erasure.control.frequency_gap,
            of_forms=not checked and fitted.units.of_forms,
        )

    def _erasing(self, tap: Tap, columns: Any, erasure: _Erasure, marked: Marked) -> Change:
        def change(states: Tensor) -> Tensor:
            changed = states.clone(memory_format=torch.contiguous_format)
            view = self._observer.by_token(changed, tap, marked.inputs)
            own = on_device(erasure.control.eraser, states.device)
            opened = marked.open.to(states.device)
            tokens = view[opened]
            before = tokens[:, columns].to(torch.float32, copy=True)
            tokens[:, columns] = (after := own(before)).to(states.dtype)
            view[opened] = tokens
            erasure.change += float((after - before).square().sum())
            erasure.total += float((before - own.bias).square().sum())
            return changed

        return change

    @cached_property
    def _fitted(self) -> dict[Representation, _Fitted]:
        examples, concept = self._subject.examples, self._concept
        checked = examples
        if self._is_partial:
            names = tuple(map(str, range(concept.values.shape[1])))
            checked = replace(examples, labels=concept.values, classes=names)
        found = {
            layer: _Fitted(
                EraserFit(layer.width, concept.values),
                UnitSums(examples, concept, layer.width),
                HeldOutVectors(checked, layer.width),
            )
            for layer in self._layers
        }
        total = len(np.unique(self._marks.sentence_of))
        with progress_bar("Fitting erasers", total, "input", leave=False) as bar:
            for split, marked, by_layer in self._states():
                for (real, units, held_out), tokens in zip(found.values(), by_layer, strict=True):
                    pooled = tokens[marked.tokens], marked.examples, marked.weights
                    (units if split == "train" else held_out).add(*pooled)
                    if split == "train":
                        columns = real.columns(marked.examples) * marked.weights[:, None]
                        by_token = columns.new_zeros(len(tokens), columns.shape[1])
                        real.add(tokens, by_token.index_add_(0, marked.tokens, columns))
                bar.update(len(marked.inputs))
        return found

    def _states(self) -> Iterator[tuple[Split, Marked, list[Tensor]]]:
        """Yield each batch with its split and, for each layer, its states [open tokens, width]."""
        for split in self._subject.examples.splits:
            for marked in self._marks.batches(split):
                by_layer = self._runner.states([each.input.ids for each in marked.inputs])
                pairs = zip(by_layer, self._layers, strict=True)
                yield (
                    split,
                    marked,
                    [own[marked.open][:, _columns(at)].float() for own, at in pairs],
                )

    @cached_property
    def _intact(self) -> tuple[Ints, list[int], Floats]:
        """Return each test input's block, count and measure with no erasure, in batch order."""
        examples, batches = self._subject.examples, list(self._marks.batches("test"))
        test = examples.numbers("test")
        block_of = dict(zip(self._marks.sentence_of[test], examples.blocks(test), strict=True))
        inputs = [each for batch in batches for each in batch.inputs]
        if not any(counts := self._observer.counts(inputs)):
            raise InputError("no test input has a second token to predict. Set bos=True")
        measured = np.concatenate([self._observer.measure(batch.inputs) for batch in batches])
        return np.array([block_of[each.number] for each in inputs]), counts, measured


def _columns(layer: Representation) -> Any:
    """Return the index of the columns to erase in: those of some heads or neurons, or all."""
    return layer.parts[0].columns if layer.parts else slice(None)
