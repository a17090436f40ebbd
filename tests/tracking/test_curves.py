from math import nan

from probing.core.tasks import counterpart
from probing.tracking.trackers import Curves
from tests.analysis.simulate import recipe, scores

A, B, C = (recipe(seed=seed) for seed in range(3))


def test_tasks_and_units_have_curves_of_their_own():
    token, kind = (counterpart(A, "control_task", unit=u, task_seed=0) for u in ("token", "type"))
    dev = {A: scores(0.5, 1), B: scores(1, 3), token: scores(0.25, 4), kind: scores(0.25, 5)}
    point = Curves().point(10, dev)
    assert [point[f"dev/probing/{name}"] for name in ("loss", "lowest_loss", "acc")] == [2, 1, 0.75]
    assert (point["dev/control_task_token/loss"], point["dev/control_task_type/loss"]) == (4, 5)


def test_the_mean_does_not_jump_when_a_probe_stops():
    curves = Curves()
    curves.point(10, {A: scores(0.5, 1), B: scores(0.5, 3)})
    assert curves.point(20, {B: scores(0.5, 3)})["dev/probing/loss"] == 2


def test_a_diverged_probe_leaves_the_curve():
    assert Curves().point(10, {A: scores(0.5, 1), B: scores(0, nan)})["dev/probing/loss"] == 1
    assert "dev/probing/loss" not in Curves().point(10, {B: scores(0, nan)})


def test_banks_lie_end_to_end_even_when_one_resumes_midway():
    curves = Curves()
    calls = [(10, A, 1), (20, A, 1), (10, B, 2), (50, C, 3)]
    points = [curves.point(step, {fit: scores(0.5, loss)}) for step, fit, loss in calls]
    seen = [(p["job_step"], p["bank"], p["bank_step"], p["dev/probing/loss"]) for p in points]
    assert seen == [(10, 1, 10, 1), (20, 1, 20, 1), (30, 2, 10, 2), (80, 3, 50, 3)]
