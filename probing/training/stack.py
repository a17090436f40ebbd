"""MLPs of one shape under Adam, trained together as stacked tensors on any device.

With B members and n words a minibatch, a layer has weights [B, out, in] and biases [B, out, 1], and
its activations are [B, out, n]: with words last, narrow layers multiply twice as fast. No
operation sums over B, so a member that diverges harms no other. A GPU's time goes into launching
operations, so their number does not depend on the members' seeds, rates or decays.
"""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

from probing.grouping import group_by
from probing.training.data import Chunk
from probing.training.member import Member
from probing.training.workers import split_evenly

# A stack runs a whole chunk before the next one starts, so a small one stays in the CPU's cache.
# One that is too small spends its time in Python.
MOST_BYTES = 6 * 2**20
LEAST_BYTES = 2**20


def torch_stacks(members: Sequence[Member], workers: int) -> list["Stack"]:
    members = sorted(members, key=lambda member: member.fit.seed)
    if not members[0].view.targets.is_cpu:
        return [*map(Stack, group_by(members, lambda member: member.view.inputs.width).values())]
    stacks: list[Stack] = []
    for group in group_by(members, lambda member: member.view.inputs).values():
        size = 16 * group[0].weight_count * len(group)  # float32 values, gradients and two moments
        even = workers * math.ceil(size / MOST_BYTES / workers)
        stacks += map(Stack, split_evenly(group, min(even, math.ceil(size / LEAST_BYTES))))
    return stacks


class Stack:
    """Members that train as one set of tensors. Their modules and optimizers hold views of it."""

    def __init__(self, members: Sequence[Member]) -> None:
        by_table = group_by(members, lambda member: member.view.inputs)
        self.members = members = [member for group in by_table.values() for member in group]
        self.objective = members[0].view.objective
        # Neighbours with one table and seed read the same minibatch, so each run of them has it
        # gathered once, and their first layers multiply it as one matrix.
        runs = itertools.groupby((member.view.inputs, member.fit.seed) for member in members)
        sharing = math.gcd(*(len(list(run)) for _, run in runs))
        self.readers = {
            table: [member.fit.seed for member in own[::sharing]] for table, own in by_table.items()
        }
        self.views = list(dict.fromkeys(member.view for member in members))
        self.seeds = list(dict.fromkeys(member.fit.seed for member in members))
        places = [(self.views.index(m.view), self.seeds.index(m.fit.seed)) for m in members]
        device = members[0].view.targets.device
        self.places = torch.tensor(places, device=device).unbind(1)

        # Each kind of value lies in one flat tensor, for one call of Adam.
        self.shapes = [(len(members), *p.shape) for p in members[0].parameters]
        size = len(members) * members[0].weight_count
        self.flat = torch.zeros(5, size, dtype=torch.float32, device=device).unbind()
        values, gradients, means, squares, _ = map(self._layers, self.flat)
        for at, member in enumerate(members):
            for number, parameter in enumerate(member.parameters):
                member.move(parameter, values[number][at], means[number][at], squares[number][at])
        self.weights, self.biases = values[::2], [bias.unsqueeze(2) for bias in values[1::2]]
        self.gradients = gradients
        self.step = values[0].new_zeros(())

        rates = self._spread([member.rate for member in members])
        decays = self._spread([member.decay for member in members])
        own, slopes, _, _, moved = map(self._halves, self.flat)
        self.decaying = list(zip(slopes, own, decays, strict=True))
        self.moving = list(zip(own, moved, rates, strict=True))
        if not any(member.decay for member in members):
            self.decaying.clear()

    def _layers(self, flat: Tensor) -> list[Tensor]:
        """Split a flat tensor into each layer's weights and biases, alternately."""
        parts = flat.split([math.prod(shape) for shape in self.shapes])
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def _halves(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        """Split a flat tensor into the first weights, a row a member, and the small rest."""
        first = math.prod(self.shapes[0])
        return flat[:first].view(len(self.members), -1), flat[first:]

    def _spread(self, by_member: list[float]) -> tuple[Tensor, Tensor]:
        """Return one value for each member, in the shapes that multiply `_halves`."""
        column = self.step.new_tensor(by_member)[:, None]
        rest = [column.expand(-1, math.prod(shape[1:])).flatten() for shape in self.shapes[1:]]
        return column, torch.cat(rest)

    @torch.inference_mode()
    def train(self, chunk: Chunk) -> None:
        size = self.members[0].fit.batch_size
        self.step.fill_(chunk.start)
        examples = torch.stack([chunk.examples[seed] for seed in self.seeds])
        wanted = torch.stack([view.targets[examples] for view in self.views])[self.places]
        read = [
            torch.stack([chunk.examples[seed] for seed in seeds], 1)
            for seeds in self.readers.values()
        ]
        steps = zip(wanted.split(size, 1), *(each.split(size) for each in read), strict=True)
        for targets, *batches in steps:
            parts = [
                table[batch.view(-1)].view(*batch.shape, -1)
                for table, batch in zip(self.readers, batches, strict=True)
            ]
            words = torch.cat(parts, 1) if parts[1:] else parts[0]
            self._backpropagate(words.transpose(0, 1), targets)
            self._update()

    def _backpropagate(self, words: Tensor, targets: Tensor) -> None:
        """Compute the loss's gradients, for words [runs, n, in] and targets [B, n, ...]."""
        runs, n, width = words.shape
        output = torch.bmm(self.weights[0].view(runs, -1, width), words.mT)
        output = output.view(len(self.members), -1, n).add_(self.biases[0])
        hidden = []
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            hidden.append(output.relu_())
            output = torch.baddbmm(bias, weight, output)

        delta = self.objective.gradient(output, targets)
        for layer in range(len(hidden), 0, -1):
            below = hidden[layer - 1]
            torch.bmm(delta, below.mT, out=self.gradients[2 * layer])
            torch.sum(delta, 2, out=self.gradients[2 * layer + 1])
            delta = torch.bmm(self.weights[layer].mT, delta).mul_(below.sign_())
        torch.bmm(delta.view(runs, -1, n), words, out=self.gradients[0].view(runs, -1, width))
        torch.sum(delta, 2, out=self.gradients[1])

    def _update(self) -> None:
        """Take an Adam step. Its kernel has one rate and decay, so it finds the moves at rate 1."""
        _, gradients, means, squares, moves = self.flat
        for gradient, values, decays in self.decaying:
            gradient.addcmul_(values, decays)
        adam(
            [moves.zero_()], [gradients], [means], [squares], [], [self.step], fused=True,
            lr=1.0, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.0,
            amsgrad=False, maximize=False,
        )  # fmt: skip
        for values, move, rates in self.moving:
            values.addcmul_(move, rates)
