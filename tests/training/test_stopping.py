import math

import pytest
import torch

from probing.core.records import Scores
from probing.training.stopping import Snapshot, Stopping
from tests.blobs import assert_same, blobs, fit, train


def at(step, loss):
    return Snapshot(step, Scores((loss,), (0,), (1,)), {"weight": torch.tensor(step)})


def test_dev_losses_3_1_2_restore_the_second_weights():
    stopping = Stopping(patience=4, budgets=[30])
    assert stopping.judge(at(10, 3), epoch_end=True) == {}
    assert stopping.judge(at(20, 1), epoch_end=True) == {}
    ending = stopping.judge(at(30, 2), epoch_end=True)[30]
    assert (ending.stop, ending.best.weights["weight"]) == ("budget", 20)
    assert ending.curve == ((10, 3), (20, 1), (30, 2))


def test_four_bad_epochs_in_a_row_end_every_budget():
    stopping = Stopping(patience=4, budgets=[1000, None])
    for epoch, loss in enumerate([2, 3, 3, 3, 1, 1, 5, 5], 1):
        assert stopping.judge(at(epoch, loss), epoch_end=True) == {}
    endings = stopping.judge(at(9, 5), epoch_end=True)
    assert {budget: (e.stop, e.best.step) for budget, e in endings.items()} == {
        1000: ("patience", 5),
        None: ("patience", 5),
    }


def test_budget_weights_compete_for_that_budget_alone():
    stopping = Stopping(patience=1, budgets=[15, 17, 20])
    stopping.judge(at(10, 3), epoch_end=True)
    assert stopping.judge(at(15, 1), epoch_end=False)[15].best.step == 15
    assert stopping.judge(at(17, 9), epoch_end=False)[17].best.step == 10
    ending = stopping.judge(at(20, 2), epoch_end=True)[20]
    assert (ending.stop, ending.best.step, ending.curve) == ("budget", 20, ((10, 3), (20, 2)))


def test_nan_is_divergence():
    ending = Stopping(4, [None]).judge(at(10, math.nan), epoch_end=True)[None]
    assert (ending.stop, ending.best) == ("diverged", None)


def test_a_creeping_loss_ends_only_the_fit_without_a_budget():
    stopping = Stopping(patience=4, budgets=[5, 9, None], least_gain=1e-6)
    endings = [stopping.judge(at(n, 1 - n * 2e-7), epoch_end=True) for n in range(1, 10)]
    stops = [{budget: end.stop for budget, end in each.items()} for each in endings]
    assert stops == [{}] * 4 + [{None: "patience", 5: "budget"}] + [{}] * 3 + [{9: "budget"}]
    assert endings[4][None].best.step == 5 and stopping.bad_epochs == 0


@pytest.mark.parametrize(("least_gain", "fall"), [(0.0, 1e-12), (1e-6, 3e-7)])
def test_gains_that_add_up_to_the_least_renew_patience(least_gain, fall):
    stopping = Stopping(patience=4, budgets=[None], least_gain=least_gain)
    assert not any(stopping.judge(at(n, 1 - n * fall), epoch_end=True) for n in range(1, 100))


def test_separable_labels_end_without_a_budget_and_change_no_budgeted_fit():
    separable = blobs(noise=0.01)
    unlimited = fit(max_steps=None, lr=0.03, least_gain=1e-6)
    (ended,) = train([unlimited], separable)
    steps = ended.result.steps
    losses = [loss for _, loss in ended.result.curve]
    assert ended.result.stop == "patience" and 0 < losses[-5] - losses[-1] < 1e-6

    budgeted = [fit(max_steps=budget, lr=0.03) for budget in (steps, steps + 50)]
    together = train([unlimited, *budgeted], separable)
    for one, other in zip(together, [ended, *train(budgeted, separable)], strict=True):
        assert_same(one.result, other.result)
    assert [each.result.stop for each in together] == ["patience", "budget", "budget"]
