"""One member of a bank: an ordinary module and optimizer, and the plain loop that trains them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from probing.core.spec import Fit
from probing.training.data import Chunk
from probing.training.probes import make_network, make_optimizer
from probing.training.scoring import Candidate
from probing.training.stopping import Snapshot, Stopping
from probing.training.views import Views


class Member:
    """One training run, which serves all `fits` that differ in their step budget alone."""

    def __init__(self, fits: Sequence[Fit], views: Views) -> None:
        self.fits = {fit.max_steps: fit for fit in fits}
        self.fit = fit = fits[0]
        self.view = views[fit]
        classes = len(views.examples.classes)
        self.probe = make_network(fit, self.view.inputs.width, classes)
        self.probe.to(views.device).eval()
        self.parameters = list(self.probe.parameters())
        self.optimizer = make_optimizer(fit.optimizer, self.probe)
        least_gain = self.fits[None].least_gain if None in self.fits else 0.0
        self.stopping = Stopping(fit.patience, list(self.fits), least_gain)
        # Dropout draws from a stream of the member's own, whatever its bank-mates do.
        self._random_state = torch.Generator(views.device).manual_seed(fit.seed + 1).get_state()
        self._device = views.device

    def train(self, chunk: Chunk) -> None:
        outside = _swap_random_state(self._device, self._random_state)
        self.probe.train()
        for drawn in chunk.examples[self.fit.seed].split(self.fit.batch_size):
            batch = self.view.examples_of(drawn)
            self.optimizer.zero_grad()
            outputs = self.probe(self.view.inputs[batch])
            self.view.objective.training_loss(outputs, self.view.targets[batch]).backward()
            self.optimizer.step()
        self.probe.eval()
        self._random_state = _swap_random_state(self._device, outside)

    @property
    def weight_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters)

    @property
    def rate(self) -> float:
        return float(self.optimizer.param_groups[0]["lr"])

    @property
    def decay(self) -> float:
        return self.fit.optimizer.weight_decay

    def moments(self, parameter: Tensor) -> tuple[Tensor, Tensor]:
        """Return a parameter's two Adam moments, for a stack to update. Stacks count the steps."""
        state = self.optimizer.state[parameter]
        if not state:
            zeros = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            state.update(zeros, step=torch.tensor(0.0))
        return state["exp_avg"], state["exp_avg_sq"]

    def move(self, parameter: Tensor, value: Tensor, mean: Tensor, square: Tensor) -> None:
        """Keep a parameter and its moments in these tensors from now on."""
        old_mean, old_square = self.moments(parameter)
        parameter.data = value.copy_(parameter.data)
        moved = {"exp_avg": mean.copy_(old_mean), "exp_avg_sq": square.copy_(old_square)}
        self.optimizer.state[parameter].update(moved)

    def halve_rate(self) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] /= 2

    def weights(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.probe.state_dict().items()}

    def candidate(self, earlier: Snapshot | None = None) -> Candidate:
        """Return the probe for scoring, with its current weights or those of `earlier`."""
        if earlier is None:
            return Candidate(self.fit, self.probe)
        forward = partial(torch.func.functional_call, self.probe, earlier.weights)
        return Candidate(self.fit, forward, earlier.dev)

    def state(self) -> tuple[Any, ...]:
        """Return the state to save, copied out of the stack: a view would save the whole stack."""
        optimizer = self.optimizer.state_dict()
        optimizer["state"] = {
            number: {name: _owned(value) for name, value in values.items()}
            for number, values in optimizer["state"].items()
        }
        return self.weights(), optimizer, self.stopping, self._random_state

    def restore(self, state: tuple[Any, ...]) -> None:
        weights, optimizer, self.stopping, self._random_state = state
        self.probe.load_state_dict(weights)
        self.optimizer.load_state_dict(optimizer)


def _swap_random_state(device: torch.device, state: Tensor) -> Tensor:
    """Put `state` into the device's global generator, and return the one that it had."""
    on_cpu = device.type == "cpu"
    module, where = (torch, ()) if on_cpu else (torch.get_device_module(device), (device,))
    before: Tensor = module.get_rng_state(*where)
    module.set_rng_state(state, *where)
    return before


def _owned(value: Any) -> Any:
    shared = isinstance(value, Tensor) and value.untyped_storage().nbytes() > value.nbytes
    return value.clone() if shared else value
