"""The fast path: MLPs of one shape under Adam, trained together as stacked tensors.

With B members and n words a minibatch, a layer has weights [B, out, in] and biases [B, out], and
its activations are [B, out, n]: with words last, narrow layers multiply twice as fast. No
operation sums over B, so a member that diverges harms no other.
"""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from probing.training.data import Chunk
from probing.training.member import Member
from probing.training.tables import Table

# A stack runs a whole chunk before the next one starts, so a small one stays in the CPU's cache.
# One that is too small spends its time in Python.
MOST_BYTES = 6 * 2**20
LEAST_BYTES = 2**20


def _rates(member: Member) -> tuple[float, float]:
    group = member.optimizer.param_groups[0]
    return group["weight_decay"], group["lr"]


def make_stacks(members: Sequence[Member], step: int, workers: int) -> list["Stack"]:
    """Stack the members that read one table, side by side where seeds or rates are equal."""
    by_inputs: dict[Table, list[Member]] = {}
    for member in sorted(members, key=lambda member: (member.fit.seed, _rates(member))):
        by_inputs.setdefault(member.view.inputs, []).append(member)
    stacks = []
    for group in by_inputs.values():
        weights = sum(parameter.numel() for parameter in group[0].probe.parameters())
        size = 16 * weights * len(group)  # float32 values, gradients and two moments
        even = workers * math.ceil(size / MOST_BYTES / workers)
        on_cpu = group[0].view.targets.is_cpu
        count = min(even, math.ceil(size / LEAST_BYTES), len(group)) if on_cpu else 1
        ends = [len(group) * number // count for number in range(count + 1)]
        stacks += [Stack(group[start:stop], step) for start, stop in itertools.pairwise(ends)]
    return sorted(stacks, key=lambda stack: -len(stack.members))


class Stack:
    """Takes over its members' tensors: each module and optimizer holds views into the stack."""

    def __init__(self, members: Sequence[Member], step: int) -> None:
        self.members = members
        self.inputs, self.objective = members[0].view.inputs, members[0].view.objective
        self.step = torch.tensor(float(step), device=members[0].view.targets.device)
        self.parameters: list[Tensor] = []  # weight, bias, weight, bias, ...
        self.means: list[Tensor] = []
        self.squares: list[Tensor] = []
        for parameters in zip(*(member.probe.parameters() for member in members), strict=True):
            self._adopt(parameters)
        self.gradients = [torch.empty_like(tensor) for tensor in self.parameters]

        # Neighbours with one seed read the same minibatch, so each run of `sharing` members has
        # it gathered once, and their first layers multiply it as one matrix.
        seeds = itertools.groupby(member.fit.seed for member in members)
        self.sharing = math.gcd(*(len(list(run)) for _, run in seeds))

        # Adam's kernel takes one rate and one decay a call.
        self.groups = []
        start = 0
        for (decay, rate), group in itertools.groupby(members, key=_rates):
            stop = start + len(list(group))
            kinds = (self.parameters, self.gradients, self.means, self.squares)
            tensors = [[tensor[start:stop] for tensor in kind] for kind in kinds]
            self.groups.append((tensors, rate, decay))
            start = stop

    def _adopt(self, parameters: Sequence[Tensor]) -> None:
        states = [m.optimizer.state[p] for m, p in zip(self.members, parameters, strict=True)]
        zeros = torch.zeros_like(parameters[0])
        values = torch.stack([parameter.data for parameter in parameters])
        means = torch.stack([state.get("exp_avg", zeros) for state in states])
        squares = torch.stack([state.get("exp_avg_sq", zeros) for state in states])
        for index, (parameter, state) in enumerate(zip(parameters, states, strict=True)):
            parameter.data = values[index]
            state.update(step=self.step, exp_avg=means[index], exp_avg_sq=squares[index])
        self.parameters.append(values)
        self.means.append(means)
        self.squares.append(squares)

    @torch.inference_mode()
    def train(self, chunk: Chunk) -> None:
        size, width = self.members[0].fit.batch_size, self.inputs.width
        examples = [chunk.examples[member.fit.seed] for member in self.members]
        shared = torch.stack(examples[:: self.sharing])
        wanted = torch.stack(
            [m.view.targets[batch] for m, batch in zip(self.members, examples, strict=True)]
        )
        for batch, targets in zip(shared.split(size, 1), wanted.split(size, 1), strict=True):
            self._backpropagate(self.inputs[batch.flatten()].view(len(batch), -1, width), targets)
            self._update()

    def _backpropagate(self, words: Tensor, targets: Tensor) -> None:
        """The training loss's gradients, for words [B / sharing, n, in] and targets [B, n, ...]."""
        weights, biases = self.parameters[::2], self.parameters[1::2]
        runs, n, width = words.shape
        output = torch.bmm(weights[0].view(runs, -1, width), words.mT).view(
            len(self.members), -1, n
        )
        output += biases[0].unsqueeze(2)
        hidden = []
        for weight, bias in zip(weights[1:], biases[1:], strict=True):
            hidden.append(output.relu_())
            output = torch.baddbmm(bias.unsqueeze(2), weight, output)

        delta = self.objective.gradient(output, targets)
        for layer in range(len(hidden), 0, -1):
            below = hidden[layer - 1]
            torch.bmm(delta, below.mT, out=self.gradients[2 * layer])
            torch.sum(delta, 2, out=self.gradients[2 * layer + 1])
            delta = torch.bmm(weights[layer].mT, delta).mul_(below.sign_())
        torch.bmm(delta.view(runs, -1, n), words, out=self.gradients[0].view(runs, -1, width))
        torch.sum(delta, 2, out=self.gradients[1])

    def _update(self) -> None:
        self.step += 1
        steps = [self.step] * len(self.parameters)
        for (parameters, gradients, means, squares), rate, decay in self.groups:
            # The kernel of torch.optim.Adam(fused=True), whose wrapper costs more than it does.
            torch._fused_adam_(
                parameters, gradients, means, squares, [], steps,
                lr=rate, beta1=0.9, beta2=0.999, weight_decay=decay, eps=1e-8,
                amsgrad=False, maximize=False,
            )  # fmt: skip
