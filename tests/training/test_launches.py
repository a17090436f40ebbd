"""What a GPU would be asked to do, counted on the meta device, which holds no values."""

import itertools
from unittest import mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from probing.core.tasks import TRIPLE
from probing.training.bank import make_stacks
from probing.training.data import Chunk
from probing.training.member import Member
from tests.blobs import blobs, fit, views


class Launches(TorchDispatchMode):
    """Reading a value on the meta device raises; a tensor on the host is caught here."""

    def __init__(self):
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += not operation.is_view
        result = operation(*args, **kwargs or {})
        tensors = [each for each in (result, *args) if isinstance(each, torch.Tensor)]
        assert all(each.is_meta for each in tensors), f"{operation} touches the host"
        return result


def launches(seeds, rates, decays, steps, without=0):
    seen = views(blobs(), "meta")
    settings = itertools.product(TRIPLE, seeds, rates, decays)
    fits = [fit(t, layers=2, seed=seed, lr=lr, decay=decay) for t, seed, lr, decay in settings]
    with mock.patch.object(torch, "Generator"):  # which the meta device lacks
        members = [Member([each], seen) for each in fits[without:]]
    examples = {seed: torch.empty(32 * steps, dtype=torch.long, device="meta") for seed in seeds}
    stacks = make_stacks(members, workers=1)
    with Launches() as counted:
        for stack in stacks:
            stack.train(Chunk(0, steps, examples))
    return counted.count


SMALL = [1], [1e-3], [0.1]
LARGE = [1, 2, 3, 4], [1e-4, 5e-5, 3e-5, 1e-5, 5e-6, 3e-6], [0.01, 0.1, 1]


def test_a_step_of_two_hidden_layers_launches_at_most_40_operations():
    step = launches(*LARGE, steps=2) - launches(*LARGE, steps=1)
    assert 10 < step <= 40


@pytest.mark.parametrize("stopped", [0, 5])
def test_launches_do_not_grow_with_seeds_rates_or_decays(stopped):
    assert launches(*LARGE, steps=3, without=stopped) == launches(*SMALL, steps=3)
