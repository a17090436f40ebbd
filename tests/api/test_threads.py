"""Calls in several threads give what they give alone, and leave torch as it was."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import Future
from functools import partial

import numpy as np
import pytest
import torch
import transformers

import probing
from probing.torch_state import plain_torch
from tests.api.test_callers import LABELS, QUICK, VECTORS, setting, torch_state
from tests.features.families import save_family
from tests.features.test_loaded import state_of
from tests.interventions import by_hand
from tests.tiny_model import make_tiny_model

SENTENCES = by_hand.sentences(40)
TEXTS = [" ".join(words) for words in SENTENCES]
CASE = [text.isupper() for text in TEXTS]
IDS = torch.arange(5, 17).view(2, 6)
DEADLOCK = 120  # seconds


@pytest.fixture(autouse=True)
def eager_switching():
    with setting(sys.getswitchinterval, sys.setswitchinterval, 1e-5):
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def llama(folder, tmp_path_factory):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = save_family("llama", folder, tmp_path_factory.mktemp("llama"))
    return {"model": model, "tokenizer": tokenizer}


@pytest.fixture(scope="module")
def probe(llama):
    return probing.scan(TEXTS, CASE, **llama, layers=1, probe="means", folds=3).best.probe


def started(call):
    """Its thread is a daemon, so that a deadlock fails the test and does not hang the run."""
    future = Future()

    def run():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def assert_same_together(calls, repeats):
    alone = [call() for call in calls]
    futures = [started(lambda call=call: [call() for _ in range(repeats)]) for call in calls]
    for future, expected in zip(futures, alone, strict=True):
        for found in future.result(DEADLOCK):
            np.testing.assert_array_equal(found, expected)


def test_threads_that_load_models_leave_torch_as_it_was(folder):
    calls = [
        partial(probing.embed, SENTENCES[:3], folder),
        partial(probing.embed, SENTENCES[:3], folder, dtype="bfloat16"),
        lambda: probing.activations(TEXTS[:3], folder, 2, untrained=True)[2],
    ]
    with setting(torch.get_default_dtype, torch.set_default_dtype, torch.float64):
        before = torch_state(), transformers.logging.get_verbosity()
        assert_same_together(calls, 6)
        assert (torch_state(), transformers.logging.get_verbosity()) == before
        assert torch.nn.Linear(1, 1).weight.is_cpu


def test_threads_share_one_loaded_model(llama, probe):
    state = state_of(llama["model"])
    calls = [
        partial(probing.embed, SENTENCES[:5], layers=0, **llama),
        lambda: probing.activations(TEXTS[:9], layers=2, site="mlp", **llama)[2],
        partial(probe.predict_proba, TEXTS[:4]),
        lambda: llama["model"](IDS).logits,  # a pass of the caller's own
    ]
    assert_same_together(calls, 10)
    assert state_of(llama["model"]) == state


def test_threads_that_steer_one_model_each_get_their_own_steering(llama, probe, caplog):
    model, state = llama["model"], state_of(llama["model"])

    def steered(strength):
        with probe.steering(model, strength):
            return [model(IDS).logits for _ in range(3)]

    assert_same_together([partial(steered, 3), partial(steered, -3)], 10)
    assert state_of(model) == state and "not steered" not in caplog.text


def test_a_steering_block_may_wait_for_other_threads(llama, probe, caplog):
    model, read = llama["model"], partial(probe.predict_proba, TEXTS[:4])
    unsteered, plain_logits = read(), model(IDS).logits
    with probe.steering(model, 3):
        streamed = started(lambda: model(IDS).logits).result(DEADLOCK)
        assert streamed.equal(model(IDS).logits) and not streamed.allclose(plain_logits)
        assert not np.allclose(read(), unsteered) and "not steered" not in caplog.text
        np.testing.assert_array_equal(started(read).result(DEADLOCK), unsteered)
    assert caplog.text.count("that reading is not steered") == 1


@pytest.mark.slow
def test_steering_blocks_that_end_out_of_order_leave_compiling_on(llama, probe):
    first, second = (probe.steering(llama["model"], 1) for _ in range(2))
    first.__enter__()
    second.__enter__()
    compiled = torch.compile(lambda x: x + torch.compiler.is_compiling(), backend="eager")
    first.__exit__(None, None, None)
    assert compiled(torch.zeros(())) == 0
    second.__exit__(None, None, None)
    assert compiled(torch.zeros(())) == 1


@pytest.mark.slow
def test_threads_that_train_and_ablate_get_their_own_results(llama, probe, tmp_path):
    path = probe.save(tmp_path / "probe.safetensors")
    calls = [
        lambda: probing.evaluate(VECTORS, LABELS, **QUICK).fits["test_loss"],
        lambda: probing.evaluate(VECTORS, 1 - LABELS, **QUICK).fits["test_loss"],
        lambda: probing.scan(VECTORS, LABELS, C=1, folds=3).best.probe.direction,
        lambda: probing.load_probe(path).direction,
        lambda: probing.ablate(TEXTS, CASE, **llama, layers=1, C=1).layers.select_dtypes(float),
    ]
    with setting(torch.get_num_threads, torch.set_num_threads, 2):
        before = torch_state()
        assert_same_together(calls, 2)
        assert torch_state() == before
        assert started(torch.get_num_threads).result() == 2


@pytest.mark.slow
def test_threads_may_be_the_first_to_import(folder):
    script = f"""
import probing
from concurrent.futures import ThreadPoolExecutor

def use(name):
    getattr(probing, name)
    return probing.embed([["a"]], {str(folder)!r}).shape

with ThreadPoolExecutor(4) as pool:
    print(set(pool.map(use, ["scan", "ablate", "embed", "load_probe"])))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "{(1, 32)}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_process_forked_during_another_threads_turn_does_not_wait_for_it():
    began, forked = threading.Event(), threading.Event()
    holder = started(plain_torch()(lambda: (began.set(), forked.wait(DEADLOCK))))
    began.wait(DEADLOCK)
    child = multiprocessing.get_context("fork").Process(target=plain_torch()(int), daemon=True)
    child.start()
    forked.set()
    holder.result(DEADLOCK)
    child.join(DEADLOCK)
    assert child.exitcode == 0


@pytest.mark.parametrize("newer_setting", [False, True])
def test_cudnn_uses_no_tf32_in_our_work_and_is_restored(llama, newer_setting):
    cudnn, seen = torch.backends.cudnn, set()
    if not hasattr(cudnn, "conv"):
        pytest.skip("needs torch 2.9")

    def precisions():
        return cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision

    write = partial(setattr, cudnn.rnn, "fp32_precision")
    with (
        setting(lambda: cudnn.rnn.fp32_precision, write, "ieee" if newer_setting else "tf32"),
        llama["model"].model.register_forward_pre_hook(lambda *_: seen.add(precisions())),
    ):
        before = precisions()
        probing.activations(TEXTS[:2], layers=1, site="mlp.up_proj", **llama)
        assert precisions() == before and before[0] == "tf32"
    assert seen == {("ieee", "ieee")} and cudnn.allow_tf32
    with plain_torch():
        assert not cudnn.allow_tf32
