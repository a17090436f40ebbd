import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from probing.core.spec import Optimizer, Probe
from probing.training import stack
from probing.training.compiled import library as compiled
from probing.training.draws import code_blocks, epoch_order
from probing.training.options import TrainerOptions
from probing.training.workers import Workers
from tests.blobs import VECTORS, assert_same, blobs, fit, train


def textbook(recipe, workload, make_optimizer=torch.optim.Adam, train=None, test=None):
    """The protocol as a plain loop. It shares only the order of the examples with the product."""
    examples = workload.examples
    x, y = torch.tensor(workload.vectors[VECTORS]), torch.tensor(examples.labels)
    dev = examples.splits["dev"]
    train = np.arange(examples.splits["train"].stop) if train is None else train
    test = examples.splits["test"] if test is None else test
    torch.manual_seed(recipe.seed)
    modules, width = [], x.shape[1]
    for _ in range(recipe.probe.layers):
        modules += [nn.Linear(width, recipe.probe.width), nn.ReLU()]
        width = recipe.probe.width
    model = nn.Sequential(*modules, nn.Linear(width, len(examples.classes)))
    optimizer = make_optimizer(
        model.parameters(), lr=recipe.optimizer.lr, weight_decay=recipe.optimizer.weight_decay
    )
    best, best_loss, bad, step, epoch = None, math.inf, 0, 0, 0
    while bad < recipe.patience and step != recipe.max_steps:
        for batch in torch.tensor(train[epoch_order(len(train), recipe.seed, epoch)]).split(32):
            optimizer.zero_grad()
            cross_entropy(model(x[batch]), y[batch]).backward()
            optimizer.step()
            step += 1
            if step == recipe.max_steps:
                break
        epoch += 1
        loss = cross_entropy(model(x[dev]), y[dev]).item()
        if loss < best_loss:
            best, best_loss, bad = copy.deepcopy(model), loss, 0
        else:
            bad += 1
            optimizer.param_groups[0]["lr"] /= 2
    logits = best(x[test]).detach()
    accuracy = (logits.argmax(1) == y[test]).double().mean().item()
    return best, step, best_loss, cross_entropy(logits, y[test]).item(), accuracy


def assert_textbook(trained, workload, **options):
    result = trained.result
    model, steps, dev_loss, test_loss, accuracy = textbook(result.fit, workload, **options)
    assert result.steps == steps
    assert (result.dev.loss, result.test.loss) == pytest.approx((dev_loss, test_loss), abs=1e-5)
    assert result.test.accuracy == pytest.approx(accuracy)
    torch.testing.assert_close(trained.weights, dict(model.state_dict()), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("layers", [0, 1, 2])
def test_stacked_path_equals_plain_torch_loop(layers, engine):
    fits = [
        fit(layers=layers, lr=lr, decay=decay, seed=seed, max_steps=budget)
        for lr in (3e-3, 5e-2)
        for decay in (0, 0.1)
        for seed in (1, 2)
        for budget in (13, 150)
    ]
    trained = train(fits)
    assert {each.result.stop for each in trained} == {"budget", "patience"}
    for each in trained:
        assert_textbook(each, blobs())


def test_epochs_longer_than_a_chunk(engine):
    workload = blobs(train=4500)
    assert_textbook(train([fit(max_steps=300)], workload)[0], workload)


def test_other_optimizer_takes_the_plain_loop():
    recipe = fit(optimizer=Optimizer(0.1, 0.01, "torch.optim.SGD", '{"momentum": 0.5}'))

    def sgd(parameters, **options):
        return torch.optim.SGD(parameters, momentum=0.5, **options)

    assert_textbook(train([recipe])[0], blobs(), make_optimizer=sgd)


def test_adamw_gets_no_decay_unless_asked():
    adamw = train([fit(optimizer=Optimizer(1e-2, 0, "torch.optim.AdamW"))])[0]
    assert_textbook(adamw, blobs())


class Dropping(nn.Sequential):
    def __init__(self, features, classes, p):
        super().__init__(nn.Dropout(p), nn.Linear(features, classes))


DROPPING = Probe(target=f"{__name__}:Dropping", options='{"p": 0.3}')
MATES = [
    {"task": task, "unit": unit, "seed": seed, "lr": lr}
    for task, unit in [
        ("probing", None),
        ("control_task", "token"),
        ("control_function", "token"),
        ("control_function", "type"),
    ]
    for seed, lr in [(1, 1e-2), (2, 1e-2), (2, 5e-2)]
]


PATHS = [(Probe(2, 8), "compiled"), (Probe(2, 8), "torch"), (DROPPING, "torch")]
on_each_path = pytest.mark.parametrize(
    ("probe", "engine"), PATHS, ids=["compiled", "stacked", "dropout"], indirect=["engine"]
)


@on_each_path
def test_fit_alone_equals_fit_in_a_bank(probe, engine, monkeypatch):
    fits = [fit(probe=probe, **mate) for mate in MATES]
    for limit in "MOST_BYTES", "LEAST_BYTES":  # several stacks for one table
        monkeypatch.setattr(stack, limit, 10_000)
    monkeypatch.setattr(compiled, "MOST_BYTES", 7_000)
    for each in train(fits):
        assert_same(each.result, train([each.result.fit])[0].result)


def test_merged_budget_equals_its_own_run(engine):
    fits = [fit(lr=0.03, max_steps=budget) for budget in (3, 10, 12, 37, 5000, None)]
    merged = [each.result for each in train(fits)]
    assert [result.stop for result in merged[-3:]] == ["budget", "patience", "patience"]
    for result in merged:
        assert result == train([result.fit])[0].result


def test_same_seed_gives_same_result_and_another_seed_another():
    first, again, other = (train([fit(seed=seed)])[0].result for seed in (1, 1, 2))
    assert first == again
    assert first.test != other.test


def test_diverging_member_is_recorded_and_harms_no_mate(engine):
    sound, wild = train([fit(layers=2), fit(layers=2, lr=1e30)])
    assert (wild.result.stop, wild.result.test, wild.weights) == ("diverged", None, {})
    assert_same(sound.result, train([fit(layers=2)])[0].result)


def test_stopped_members_cost_nothing_more(monkeypatch, engine):
    sizes, original = [], engine.train

    def counting(self, chunk):
        sizes.append(len(self.members))
        original(self, chunk)

    monkeypatch.setattr(engine, "train", counting)
    fits = [fit(lr=0.01, max_steps=5), fit(lr=0.02, max_steps=15)]
    train(fits, options=TrainerOptions(threads=1))
    assert sizes == [2, 1, 1]


def test_workers_flush_denormals_and_leave_the_caller_alone():
    def tiny():
        return (torch.tensor(1e-30) * 1e-10).item()

    with Workers(torch.device("cpu")) as workers:
        assert workers.submit(tiny).result() == 0
    assert tiny() > 0


def test_thread_count_changes_no_result(monkeypatch, engine):
    monkeypatch.setattr(stack, "LEAST_BYTES", 1)
    fits, outside = [fit(layers=2, **mate) for mate in MATES], torch.get_num_threads()
    for one, three in zip(
        *(train(fits, options=TrainerOptions(threads=n)) for n in (1, 3)), strict=True
    ):
        assert_same(one.result, three.result)
    assert torch.get_num_threads() == outside


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_gpu_equals_cpu():
    fits = [fit(layers=2, **mate) for mate in MATES]
    on_gpu = train(fits, options=TrainerOptions(accelerator="gpu"))
    for ours, theirs in zip(on_gpu, train(fits), strict=True):
        assert_same(ours.result, theirs.result, tolerance=1e-3)


@pytest.mark.parametrize(
    "limit", [{"fast_dev_run": True}, {"limit_train_batches": 50}, {"max_time": "00:00:00:00"}]
)
def test_trainer_limits_give_no_results(limit):
    assert train([fit(max_steps=3), fit(max_steps=20)], options=TrainerOptions(**limit)) == []


@on_each_path
@pytest.mark.parametrize("damaged", [False, True])
def test_resumed_bank_equals_uninterrupted_one(probe, engine, damaged, tmp_path, caplog):
    fits = [fit(probe=probe, max_steps=budget, **mate) for mate in MATES for budget in (7, 60)]
    options, steps = TrainerOptions(checkpoint_seconds=0), []

    def interrupt(step, _):
        if step == 30:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(fits, options=options, checkpoints=tmp_path, watcher=interrupt)
    if damaged:
        (path,) = tmp_path.iterdir()
        content = path.read_bytes()
        path.write_bytes(content[:500] + bytes(100) + content[600:])
    resumed = train(fits, checkpoints=tmp_path, watcher=lambda step, _: steps.append(step))
    assert steps[0] == (5 if damaged else 30)
    assert ("Damaged checkpoint" in caplog.text) == damaged
    assert [each.result for each in resumed] == [each.result for each in train(fits)]


def test_scores_by_block_and_by_unseen_form():
    workload = blobs()
    (trained,) = train([fit(layers=0)], workload)
    examples, weights, scores = workload.examples, trained.weights, trained.result.test
    test = examples.splits["test"]
    logits = workload.vectors[VECTORS][test] @ weights["0.weight"].numpy().T
    hits = (logits + weights["0.bias"].numpy()).argmax(1) == examples.labels[test]
    seen = set(examples.forms[examples.splits["train"]])
    unseen = np.array([form not in seen for form in examples.forms[test]])
    assert (scores.unseen_words, scores.unseen_hits) == (unseen.sum(), hits[unseen].sum())
    assert len(scores.words) == 64
    assert set(scores.words) == {2, 4}  # whole sentences of two words
    blocks = np.split(hits, np.cumsum(scores.words)[:-1])
    assert list(scores.hits) == [block.sum() for block in blocks]


def test_online_code_equals_plain_loop():
    workload = blobs(train=400)
    recipe = fit("codelength", max_steps=40)
    blocks = code_blocks(workload.examples, 0)
    assert np.cumsum([len(block) for block in blocks]).tolist() == [2, 6, 12, 24, 50, 100, 200, 400]
    assert sorted(np.concatenate(blocks)) == list(range(400))
    bits = [2 * math.log2(4)]
    for at in range(1, len(blocks)):
        before, plain = np.concatenate(blocks[:at]), replace(recipe, task="probing")
        loss = textbook(plain, workload, train=before, test=blocks[at])[3]
        bits.append(loss * len(blocks[at]) / math.log(2))
    assert train([recipe], workload)[0].result.code.bits == pytest.approx(bits, rel=1e-4)
