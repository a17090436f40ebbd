"""Interchange: giving a base input its source's value along a direction, inside a running model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from math import inf, log

import numpy as np
import torch
from torch import Tensor

from probing.core.examples import Examples, Floats, Ints
from probing.core.interventions import Sums, Swapped
from probing.core.objectives import OBJECTIVES
from probing.core.records import Result
from probing.core.spec import Fit, Representation, Split
from probing.core.streams import Stream
from probing.encoders.encoder_spec import TextEncoderSpec
from probing.encoders.extraction import model_reading
from probing.encoders.texts import lay_out
from probing.encoders.transformer.lower_blocks import LowerBlocks, blocks_to_skip
from probing.encoders.transformer.opening import Runner
from probing.encoders.transformer.sites import editable
from probing.grouping import group_by
from probing.interventions.answers import Answer, Answering, Contrast
from probing.interventions.behaviour import Behaviour, Edit, Numbered, Observer, check_finite
from probing.interventions.directions import Directions
from probing.interventions.positions import Placed, placed
from probing.progress import progress_bar
from probing.torch_state import plain_torch
from probing.training.run import provenance

CONTROL_TASKS = 3  # that a trained direction is set against
_STEPS, _PAIRS_A_STEP = 48, 16
_STRIDE = 0.15  # the most by which the first step of training can move a unit vector
_ROUNDING = 1e-5  # of a vector's length, or of an answer's size
_OWN_ANSWERS = "log odds of the source's likely tokens over the base's"

# From the differences [pairs, width] between source and base, to what is added to the base.
Swap = Callable[[Tensor], Tensor]


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of inputs that differ in a label, with what is measured of the model's answer."""

    encoder: TextEncoderSpec
    texts: Sequence[str]  # all bases, and then all sources
    examples: Examples  # whose rows are those of `texts`
    answers: Sequence[tuple[Answer, Answer]] | None  # the base's, and the source's
    behaviour: Behaviour | None
    given: Tensor | None  # the direction of the caller's own probe

    def __len__(self) -> int:
        return len(self.texts) // 2

    def of(self, split: Split) -> tuple[Ints, Ints]:
        """Return the numbers of a split's pairs, and their blocks."""
        examples = self.examples.numbers(split)
        rows = self.examples.rows[examples, 0]
        return rows[rows < len(self)], self.examples.blocks(examples)[rows < len(self)]


class Interchanger:
    """A runner of interchanges. It reads all layers in one pass, then swaps at each in turn."""

    @plain_torch()
    def __init__(self, pairs: Pairs, fits: Sequence[Fit], device: str) -> None:
        self._pairs, self._device = pairs, device
        layers = list(dict.fromkeys(fit.representation for fit in fits))
        runner = Runner(pairs.encoder, layers, device, whole=True)
        reading = model_reading(pairs.encoder, runner, *lay_out(pairs.texts)[:2])
        inputs, self._unknown = list(reading.inputs(range(len(pairs.texts)))), reading.unknown_words
        observer = Observer(runner, pairs.behaviour)
        observer.need_tokens("interchange")
        self._positions = {
            position: _Position(pairs, placed(inputs, position, runner), runner, observer, layers)
            for position in dict.fromkeys(_position_of(fit) for fit in fits)
        }

    @plain_torch()
    def run(self, fits: Sequence[Fit]) -> list[Result]:
        """Return the results of fits that all swap at one layer."""
        summary = OBJECTIVES["classes"].summary(self._pairs.examples)
        about, results = (summary, provenance(self._device), self._unknown), []
        layer = fits[0].representation
        with progress_bar(f"Swapping layer {layer.layer}", len(fits), "cell", leave=False) as bar:
            for position, own in group_by(fits, _position_of).items():
                cell = _Cell(self._positions[position], own[0])
                for fit in own:
                    found = cell.swapped(fit)
                    results.append(
                        Result(fit, "solved", 0, 0, (), None, None, *about, swapped=found)
                    )
                    bar.update()
        return results


def _position_of(fit: Fit) -> str:
    assert fit.intervention
    return fit.intervention.position


class _Position:
    """The pairs as they are read for one position: their vectors there, and their own answers."""

    def __init__(
        self, pairs: Pairs, texts: Sequence[Placed], runner: Runner, observer: Observer,
        layers: Sequence[Representation],
    ) -> None:  # fmt: skip
        self.pairs, self.runner, self.observer, self.layers = pairs, runner, observer, layers
        self.places = [each.place for each in texts]
        # A source goes by the number of its pair, as a behaviour is told.
        inputs = [Numbered(at % len(pairs), each.input) for at, each in enumerate(texts)]
        self.bases, self.sources = inputs[: len(pairs)], inputs[len(pairs) :]
        self.name, self.contrast = observer.name, None
        if pairs.behaviour is None:
            self._answering = Answering(runner, observer)
            self.name, self.contrast = self._contrast()

    @cached_property
    def vectors(self) -> dict[Representation, Tensor]:
        """The vectors [bases and then sources, width] of each layer."""
        ids = [each.input.ids for each in (*self.bases, *self.sources)]
        found = {layer: torch.zeros(len(ids), layer.width) for layer in self.layers}
        for batch in self.runner.batches([*map(len, ids)]):
            rows, places = list(range(len(batch))), [self.places[at] for at in batch]
            by_layer = self.runner.states([ids[at] for at in batch])
            for own, states in zip(found.values(), by_layer, strict=True):
                own[batch] = states[rows, places].float().cpu()
        return found

    @cached_property
    def intact(self) -> tuple[Tensor, Tensor]:
        """The answers [pairs] to the bases, and to the sources."""
        found = torch.zeros(2, len(self.pairs))
        for own, inputs in zip(found, (self.bases, self.sources), strict=True):
            for batch in self.observer.batches(inputs):
                own[[each.number for each in batch]] = self.answer(batch)
        return found[0], found[1]

    def answer(
        self, batch: Sequence[Numbered], edit: Edit | None = None,
        lower: LowerBlocks | None = None, other: Contrast | None = None,
        *, with_gradient: bool = False,
    ) -> Tensor:  # fmt: skip
        """Return how much each input's answer favours its source's, or the tokens of `other`."""
        if (contrast := other or self.contrast) is None:
            return torch.from_numpy(self.observer.measure(batch, edit, lower)).float()
        logits = self._answering.logits(batch, edit, lower, with_gradient=with_gradient)
        return contrast(logits, [each.number for each in batch])

    def arbitrary(self, seed: int) -> Contrast:
        """Return a control task: each answer is replaced by another token of the texts."""
        assert self.contrast
        answers, numbers = self.contrast.tokens.unique(return_inverse=True)
        texts = (each.input for each in (*self.bases, *self.sources))
        pool = np.setdiff1d([own.ids[at] for own in texts for at in own.text], answers)
        if len(pool) < len(answers):
            pool = np.setdiff1d(np.arange(len(self.runner.tokenizer)), answers)
        drawn = Stream.ALIGNED.generator(seed).choice(pool, len(answers), replace=False)
        return Contrast(torch.from_numpy(drawn)[numbers], self.contrast.weights)

    def _contrast(self) -> tuple[str, Contrast]:
        answering = self._answering
        if self.pairs.answers is None:
            ours, theirs = map(answering.likeliest, (self.bases, self.sources))
            tokens, weights = [theirs.tokens, ours.tokens], [theirs.weights, -ours.weights]
            return _OWN_ANSWERS, Contrast(torch.cat(tokens, 1), torch.cat(weights, 1))
        answers = [(theirs, ours) for ours, theirs in self.pairs.answers]
        odds = answering.odds([each.input for each in self.bases], answers)
        example = " over ".join(map(answering.spelt, odds.tokens[0]))
        return f"log odds of the source's answer over the base's, such as {example}", odds


class _Cell:
    """One layer at one position, where the pairs' vectors are swapped along some directions."""

    def __init__(self, position: _Position, fit: Fit) -> None:
        self._at, opened, pairs = position, position.runner.opened, position.pairs
        with opened.running():
            tap = position.runner.taps[position.layers.index(fit.representation)]
            self._tap = editable(opened.stack, tap)
        self._below, vectors = (
            blocks_to_skip(opened, self._tap),
            position.vectors[fit.representation],
        )
        self._differences = vectors[len(pairs) :] - vectors[: len(pairs)]
        # Batches round differently, which must not pass for a difference between equal states.
        self._differences[
            self._differences.norm(dim=1) <= _ROUNDING * vectors[: len(pairs)].norm(dim=1)
        ] = 0
        self._directions = Directions(fit.data, pairs.examples, vectors)
        self._train, (self._test, self._blocks) = pairs.of("train")[0], pairs.of("test")

    def swapped(self, fit: Fit) -> Swapped:
        assert fit.intervention
        kind, seeds = fit.intervention.direction, range(fit.seed, fit.seed + fit.intervention.draws)
        by_means, position = kind in ("means", "trained"), self._at
        axes = start = self._directions.real(by_means=by_means)
        tasks = []
        if kind == "given":
            assert position.pairs.given is not None
            axes = position.pairs.given
        elif kind == "trained":
            axes = self._aligned(start, None)
            for other in map(position.arbitrary, seeds[:CONTROL_TASKS]):
                tasks += self._shifts([_along(self._aligned(start, other))], other)
        drawn = self._directions.meaningless(seeds, by_means=by_means)
        controls = [self._matched(candidates, axes) for candidates in drawn]
        shifts = self._shifts([torch.clone, _along(axes), *controls], None)
        base, source = (each[self._test].double().numpy() for each in position.intact)
        gaps, whole, own, *by_control = map(self._beyond_rounding, (source - base, *shifts))
        # Only a pair that the model answers as the labels say can show a change of answer.
        right, scores = (base < 0) & (source > 0), self._directions.scores
        named = position.pairs.answers is not None and right.any()
        return Swapped(
            answer=position.name,
            counts=tuple(np.unique(self._blocks, return_counts=True)[1].tolist()),
            gap_sums=self._sums(gaps),
            whole_sums=self._sums(whole),
            own_sums=self._sums(own),
            control_sums=tuple(map(self._sums, by_control)),
            task_sums=tuple(map(self._sums, tasks)),
            flipped=float(np.mean((base + own)[right] > 0)) if named else None,
            moved=self._moved(_along(axes), self._test),
            control_moved=float(np.mean([self._moved(each, self._test) for each in controls])),
            probe_p_value=scores.p_value or 1.0,
            probe_accuracy=scores.accuracy,
            own_accuracy=self._directions.accuracy_along(axes),
            axes=tuple(map(tuple, axes.tolist())),
        )

    def _beyond_rounding(self, shifts: Floats) -> Floats:
        """Return the shifts, with 0 for those that rounding could give, however consistently."""
        size = max(float(answers.abs().max()) for answers in self._at.intact)
        return np.where(np.abs(shifts) > _ROUNDING * max(size, bool(self._at.contrast)), shifts, 0)

    def _sums(self, by_pair: Floats) -> Sums:
        return tuple(np.bincount(np.unique(self._blocks, return_inverse=True)[1], by_pair).tolist())

    def _moved(self, swap: Swap, pairs: Ints) -> float:
        """Return the share of these pairs' squared difference that a swap adds to their bases."""
        differences = self._differences[pairs]
        return float(swap(differences).square().sum() / differences.square().sum().clamp(min=1e-30))

    def _matched(self, candidates: Sequence[Tensor], real: Tensor) -> Swap:
        """Return the swap of the candidate that is most like the real one, scaled to its size."""
        wanted = self._moved(_along(real), self._train)
        sizes = [self._moved(_along(each), self._train) for each in candidates]
        best = int(np.argmin([abs(log(size / wanted)) if size * wanted else inf for size in sizes]))
        return _along(candidates[best], (wanted / sizes[best]) ** 0.5 if sizes[best] else 0.0)

    def _edit(self, batch: Sequence[Numbered], swap: Swap) -> Edit:
        pairs = [each.number for each in batch]
        rows, places = list(range(len(batch))), [self._at.places[pair] for pair in pairs]

        def change(states: Tensor) -> Tensor:
            changed = states.detach().clone(memory_format=torch.contiguous_format)
            view = self._at.observer.by_token(changed, self._tap, batch)
            view[rows, places] += swap(self._differences[pairs]).to(states)
            return changed

        return [(self._tap, change)]

    def _shifts(self, swaps: Sequence[Swap], other: Contrast | None) -> list[Floats]:
        """Return how far each swap moves the answer of each test pair."""
        position, found = self._at, np.zeros((len(swaps), len(self._differences)))
        differing = [position.bases[pair] for pair in self._test if self._differences[pair].any()]
        for batch in position.observer.batches(differing):
            pairs, lower = [each.number for each in batch], LowerBlocks(self._below)
            alone = position.answer(batch, None, lower, other)
            for shifts, swap in zip(found, swaps, strict=True):
                shifts[pairs] = (
                    position.answer(batch, self._edit(batch, swap), lower, other) - alone
                )
        check_finite(found, f"layer {self._tap.layer} swapped")
        return list(found[:, self._test])

    def _aligned(self, start: Tensor, other: Contrast | None) -> Tensor:
        """Train a direction by distributed alignment search (Geiger et al. 2024).

        It learns to move each training pair's answer just as far as the source's lies. A control
        task asks it to move the tokens of `other` as far.
        """
        position, rows = self._at, start.clone().requires_grad_()
        if not (len(start) and self._differences[self._train].any()):
            return start
        gaps, rate = position.intact[1] - position.intact[0], _STRIDE / start.shape[1] ** 0.5
        optimizer = torch.optim.Adam([rows], rate)
        batches = [
            (batch, lower, position.answer(batch, None, lower, other))
            for batch, lower in self._minibatches
        ]
        for step, (batch, lower, alone) in enumerate(islice(cycle(batches), _STEPS)):
            edit = self._edit(batch, _along(_orthonormal(rows)))
            shifts = position.answer(batch, edit, lower, other, with_gradient=True) - alone
            loss = (shifts - gaps[[each.number for each in batch]]).square().mean()
            # Not `backward`, which would leave gradients in the caller's model.
            (rows.grad,) = torch.autograd.grad(loss, rows)
            optimizer.param_groups[0]["lr"] = rate * (1 - step / _STEPS)
            optimizer.step()
        check_finite(rows.detach().numpy(), f"a direction trained at layer {self._tap.layer}")
        return _orthonormal(rows.detach())

    @cached_property
    def _minibatches(self) -> list[tuple[list[Numbered], LowerBlocks]]:
        def batches() -> Iterator[list[Numbered]]:
            order = Stream.ALIGNED.generator().permutation(self._train)
            for start in range(0, len(order), _PAIRS_A_STEP):
                some = [self._at.bases[pair] for pair in order[start : start + _PAIRS_A_STEP]]
                yield from self._at.observer.batches(some)

        return [(batch, LowerBlocks(self._below)) for batch in islice(batches(), _STEPS)]


def _along(axes: Tensor, stretch: float = 1.0) -> Swap:
    return lambda differences: stretch * differences @ axes.T @ axes


def _orthonormal(rows: Tensor) -> Tensor:
    axes: Tensor = torch.linalg.qr(rows.T).Q.T
    return axes
