"""The compiled step alone: each instruction set, at sizes that fill no vector and no tile."""

import itertools
import logging
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from probing.core.spec import Probe
from probing.training.compiled import build, library
from probing.training.compiled.library import CompiledStack
from probing.training.data import Chunk
from probing.training.member import Member
from probing.training.workload import Workload
from tests.blobs import VECTORS, blobs, fit, views

needs_compiler = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
ABLE = torch.backends.cpu.get_cpu_capability().lower()
NAMES = list(build.VARIANTS)
RUNNABLE = NAMES[: NAMES.index(ABLE) + 1] if ABLE in NAMES else NAMES[:1]
ROWS = 150


def random_case(seed):
    """Fits that differ in rate and decay, and the views that they read."""
    random = np.random.default_rng(seed)
    features = int(random.choice([1, 3, 15, 16, 31, 32, 63, 64, 65, 130]))
    width, outputs = (int(random.choice([1, 2, 5, 16, 17, 33, 64, 70])) for _ in range(2))
    objective = "numbers" if seed % 4 == 3 else "classes"
    labels = random.integers(outputs, size=ROWS + 400)
    labels = random.standard_normal((len(labels), outputs)) if objective == "numbers" else labels
    examples = replace(blobs(ROWS).examples, classes=tuple(map(str, range(outputs))), labels=labels)
    vectors = random.standard_normal((len(labels), features)).astype(("f4", "f2")[seed % 5 == 4])
    vectors = vectors * np.linspace(0.5, 2, features, dtype=vectors.dtype) + 1
    recipe = {
        "probe": Probe(int(random.integers(4)), width),
        "batch_size": int(random.choice([1, 7, 16, 32, 33, 100, 1000])),
        "standardize": seed % 3 > 0,
    }
    fits = [fit(lr=lr, decay=decay, **recipe) for lr, decay in [(1e-3, 0), (3e-3, 0.1), (1e-4, 1)]]
    fits = [replace(each, data=replace(each.data, objective=objective)) for each in fits]
    return fits, views(Workload(examples, {VECTORS: vectors}))


def chunks(recipe, ends):
    """Of one epoch; an end past it gives its short last minibatch."""
    order = torch.randperm(ROWS, generator=torch.Generator().manual_seed(0))
    for start, stop in itertools.pairwise(ends):
        if len(examples := order[start * recipe.batch_size : stop * recipe.batch_size]):
            yield Chunk(start, stop, {recipe.seed: examples})


def stepped(kernel, fits, seen, ends=(0, 2, 8)):
    members = [Member([each], seen) for each in fits]
    for chunk in chunks(fits[0], ends):
        CompiledStack(members, kernel).train(chunk)
    return members


def assert_equals_autograd(kernel, seed):
    fits, seen = random_case(seed)
    for ours in stepped(kernel, fits, seen):
        plain = Member([ours.fit], seen)
        for chunk in chunks(ours.fit, (0, 8)):
            plain.train(chunk)
        for mine, theirs in zip(ours.probe.parameters(), plain.probe.parameters(), strict=True):
            torch.testing.assert_close(mine, theirs, atol=2e-5, rtol=1e-5)
            torch.testing.assert_close(
                ours.moments(mine), plain.moments(theirs), atol=1e-6, rtol=1e-4
            )


@pytest.fixture(scope="module", params=RUNNABLE)
def kernel(request):
    if not (path := build.HERE / build.library_name(request.param)).exists():
        pytest.skip("needs the compiled step: python -m probing.training.compiled.build")
    return library.open_kernel(path)


def test_equals_autograd_and_adam_at_any_size(kernel):
    for seed in range(30):
        assert_equals_autograd(kernel, seed)


def test_neither_mates_nor_the_ends_of_chunks_change_a_bit(kernel):
    for seed in range(10):
        fits, seen = random_case(seed)
        (alone,) = stepped(kernel, fits[1:2], seen, ends=(0, 1, 4, 8))
        among = stepped(kernel, fits, seen)[1]
        torch.testing.assert_close(alone.weights(), among.weights(), atol=0, rtol=0)


def test_units_that_never_or_always_fire_equal_autograd(kernel):
    """Their gradients have no term to sum, and none to skip."""
    workload = blobs(ROWS)
    vectors = np.random.default_rng(0).standard_normal((len(workload.vectors[VECTORS]), 130))
    seen = views(Workload(workload.examples, {VECTORS: vectors.astype("f4")}))
    ours, plain = (Member([fit(probe=Probe(1, 7), decay=0.1)], seen) for _ in range(2))
    for member in (ours, plain):
        member.parameters[1].data[:] = torch.tensor([-9, 9, 0, -9, -9, 9, 0])
    for chunk in chunks(ours.fit, (0, 8)):
        CompiledStack([ours], kernel).train(chunk)
        plain.train(chunk)
    torch.testing.assert_close(ours.weights(), plain.weights(), atol=2e-5, rtol=1e-5)


def test_label_past_the_outputs_is_refused(kernel):
    workload = blobs()
    seen = views(workload)
    member = Member([fit()], seen)
    member.view.targets[:] = 4
    with pytest.raises(IndexError, match="0 to 3"):
        CompiledStack([member], kernel).train(next(chunks(member.fit, (0, 1))))


def test_log_says_that_torch_serves(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(library, "HERE", tmp_path)
    with caplog.at_level(logging.INFO):
        assert library.kernel.__wrapped__() is None
    assert "torch stacks" in caplog.text


@pytest.mark.slow
@needs_compiler
def test_install_has_built_it():
    assert library.kernel()


@pytest.mark.slow
@needs_compiler
@pytest.mark.parametrize("variant", NAMES)
def test_compiles_without_a_warning(variant, tmp_path):
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
    assert build.compile_variant(variant, tmp_path, warnings).exists()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("clang++"), reason="needs Clang")
@pytest.mark.parametrize("variant", RUNNABLE)
def test_clang_builds_it_too(variant, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    path = build.compile_variant(variant, tmp_path, ["-Wall", "-Wextra", "-Werror"])
    for seed in range(30):
        assert_equals_autograd(library.open_kernel(path), seed)


@pytest.mark.slow
@needs_compiler
@pytest.mark.skipif(sys.platform != "linux", reason="preloads GCC's runtime")
def test_sanitizers_find_nothing(tmp_path):
    flags = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    built = [build.compile_variant(variant, tmp_path, flags) for variant in RUNNABLE]
    runtime = subprocess.check_output(["c++", "-print-file-name=libasan.so"], text=True).strip()
    script = (
        "import sys; from tests.training.test_compiled import *\n"
        "for path, seed in itertools.product(sys.argv[1:], range(30)):\n"
        "    assert_equals_autograd(library.open_kernel(path), seed)"
    )
    loaded = {"LD_PRELOAD": f"{runtime} libstdc++.so.6", "ASAN_OPTIONS": "detect_leaks=0"}
    command = [sys.executable, "-c", script, *built]
    subprocess.run(command, env=os.environ | loaded, cwd=build.HERE.parents[2], check=True)
