import math

import torch

from probing.spec import Scores
from probing.training.stopping import Snapshot, Stopping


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
