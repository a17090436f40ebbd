import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import probing
from probing.corpus.dataset import Dataset

REPOSITORY = Path(__file__).parents[2]
RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(3, size=600)
VECTORS = 3 * np.eye(3, 5)[LABELS] + RANDOM.standard_normal((600, 5))
QUICK = {"layers": 0, "lr": 0.05, "max_steps": 60, "seeds": (1, 2)}


def as_examples(labels, words, groups, splits, seed):
    found = Dataset.of(labels, groups=groups, splits=splits, seed=seed, words=words)
    return found.data, found.examples


def losses(*arguments, **options):
    return probing.evaluate(*arguments, **QUICK | options).fits.test_loss.tolist()


def test_any_container_and_label_kind_gives_the_same_result():
    expected = losses(VECTORS, LABELS)
    assert losses(torch.tensor(VECTORS, requires_grad=True), torch.tensor(LABELS)) == expected
    assert losses(np.asfortranarray(VECTORS), list(torch.tensor(LABELS))) == expected
    backwards = range(600, 0, -1)  # rows pair by position, whatever the index
    assert losses(pd.DataFrame(VECTORS), pd.Series(LABELS, backwards).astype(str)) == expected
    with torch.no_grad():
        assert losses(VECTORS.tolist(), [("case", label) for label in LABELS]) == expected


def test_labels_that_print_alike_stay_apart():
    _, examples = as_examples([1, "1", (1,)] * 10, None, None, None, 0)
    assert examples.classes == ("1", "'1'", "(1,)")


def test_groups_stay_whole_and_rows_keep_their_labels():
    groups = RANDOM.integers(40, size=600)
    _, examples = as_examples(LABELS, None, groups, None, 0)
    rows = examples.rows[:, 0]
    assert sorted(rows) == list(range(600))
    assert np.array_equal(examples.labels, LABELS[rows])
    parts = [set(groups[rows[part]]) for part in examples.splits.values()]
    assert [len(part) for part in parts] == [28, 6, 6]
    assert len(set.union(*parts)) == len(set(examples.sentences)) == 40


def test_given_splits_by_name_number_or_mask():
    names = np.array(["test", "train", "train", "dev"] * 150)
    masks = {name: names == name for name in ("train", "dev", "test")}
    numbers = {name: np.flatnonzero(mask) for name, mask in masks.items()}
    for splits in names, masks, numbers:
        _, examples = as_examples(LABELS, None, None, splits, 0)
        for name, part in examples.splits.items():
            assert np.array_equal(examples.rows[part, 0], numbers[name])


def test_representations_are_compared_and_the_result_is_frozen(tmp_path):
    features = {"noise": RANDOM.standard_normal((600, 5)), "signal": VECTORS}
    result = probing.evaluate(features, LABELS, words=RANDOM.integers(50, size=600), **QUICK)
    assert set(result.criteria.unit) == {"token", "type"}
    chosen = result.criteria.set_index("id").loc[result.recommended.id]
    assert (chosen.encoder, chosen.unit) == ("signal", "token")
    assert 0 < result.recommended.test["f_ent"].low < chosen.f_ent
    difference = result.comparisons.query("measure == 'acc'").iloc[0]
    assert difference.low * difference.high > 0
    with pytest.raises(AttributeError):
        result.fits = None
    assert "decodable from" in result.report(tmp_path / "page.html").read_text("utf-8")
    assert [path.name for path in tmp_path.iterdir()] == ["page.html"]


def test_printed_table_is_in_the_units_asked_for():
    result = probing.evaluate(VECTORS, LABELS, units="bits", **QUICK)
    assert "bits per word" in str(result)
    assert f"{result.recommended.test['f_ent'].value:.3f}" in str(result)


def spoiled(value):
    vectors = VECTORS.copy()
    vectors[7, 2] = value
    return vectors


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({"features": VECTORS[:-1]}, "(599, 5)"),
        ({"features": VECTORS[:, 0]}, "(600,)"),
        ({"features": {"deep": VECTORS[None]}}, "deep has shape (1, 600, 5)"),
        ({"features": spoiled(np.nan)}, "nan at row 7, column 2"),
        ({"features": spoiled(1e300)}, "1e+300 at row 7"),
        ({"features": [["cat"]] * 600}, "'cat'"),
        ({"features": {}}, "[]"),
        ({"labels": ["X"] * 600}, "all 'X'"),
        ({"labels": np.eye(3)[LABELS], "objective": "classes"}, "(600, 3)"),
        ({"labels": [None] * 600}, "0 rows with a label"),
        ({"layers": 32, "width": 8192}, "100,000,000"),
        ({"labels": VECTORS[:, 0], "objective": "classes"}, "600 distinct values"),
        ({"features": VECTORS[:5], "labels": LABELS[:5]}, "5 rows"),
        ({"words": ["a", "b"]}, "2 values"),
        ({"words": [["a"]] * 600}, "['a'] at row 0"),
        ({"groups": LABELS}, "3 distinct values"),
        ({"splits": ["train", "held"] * 300}, "'held'"),
        ({"splits": ["train", "dev"] * 300}, "no test rows"),
        ({"splits": {"train": range(600), "dev": [3]}}, "row 3"),
        ({"splits": ["train", "dev", "test"] * 200, "groups": ["g"] * 600}, "group 'g'"),
        ({"baseline": "other"}, "'other'"),
        ({"lr": -1}, "input_value=-1"),
    ],
)
def test_bad_input_raises_a_value_error_that_shows_the_value(given, shown):
    with pytest.raises(ValueError, match=re.escape(shown)):
        probing.evaluate(**{"features": VECTORS, "labels": LABELS, **given})


SCRIPT = """
import json, logging, random, sys
import numpy as np, torch
import probing

def state():
    return [
        random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(),
        torch.get_num_threads(), logging.root.level, len(logging.root.handlers),
    ]

features = np.random.rand(99, 4)
before = state()
probing.evaluate(features, [0, 1, 2] * 33, max_steps=5)
print(json.dumps([before == state(), [m for m in ("hydra", "wandb") if m in sys.modules]]))
"""


@pytest.mark.slow
def test_it_is_silent_and_leaves_the_process_and_the_folder_as_they_were(tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True)
    assert (json.loads(done.stdout), done.stderr) == ([True, []], b"")
    assert not list(tmp_path.iterdir())


def test_the_manuals_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (REPOSITORY / "docs/api.md").read_text("utf-8")
    code = re.findall(r"```python\n(.*?)```", page, re.S)[0]
    names = {}
    exec(code, names)
    assert names["result"].recommended.test["information"].low > 0
    assert names["result"].warnings == []


@pytest.mark.slow
def test_example_script_goes_from_sentences_to_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(REPOSITORY / "examples/sentences_to_report.py"))
    assert set(names["result"].criteria.encoder) == {"0", "6"}
    assert names["result"].recommended.test["acc"].value > 0.7
    assert "decodable from" in (tmp_path / "outputs/example/index.html").read_text("utf-8")
