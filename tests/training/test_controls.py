import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from probing.core.controls import CONTROLS
from probing.core.objectives import OBJECTIVES
from tests.blobs import VECTORS, blobs, fit, views

WORKLOAD = blobs(train=20_000)
EXAMPLES = WORKLOAD.examples


def served(recipe, workload=WORKLOAD):
    view = views(workload)[recipe]
    return view.inputs[torch.arange(len(view.labels))].numpy(), view.labels


def shares(labels):
    return np.bincount(labels) / len(labels)


def test_token_control_task_has_true_vectors_and_uniform_labels():
    vectors, labels = served(fit("control_task"))
    assert np.array_equal(vectors, WORKLOAD.vectors[VECTORS])
    assert shares(labels) == pytest.approx([0.25] * 4, abs=0.01)
    assert np.mean(labels == EXAMPLES.labels) == pytest.approx(0.25, abs=0.01)


def test_type_control_task_gives_each_form_one_label_from_the_training_distribution():
    _, labels = served(fit("control_task", "type"))
    assert len(set(zip(EXAMPLES.forms, labels, strict=True))) == len(set(EXAMPLES.forms))
    assert shares(labels) == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.02)


@pytest.mark.parametrize("unit", ["token", "type"])
def test_control_function_has_true_labels_and_uniform_vectors(unit):
    vectors, labels = served(fit("control_function", unit))
    assert np.array_equal(labels, EXAMPLES.labels)
    assert (vectors.mean(), vectors.var()) == pytest.approx((0, 1), abs=0.02)
    assert np.abs(vectors).max() == pytest.approx(math.sqrt(3), abs=1e-3)
    owners = EXAMPLES.forms if unit == "type" else range(len(labels))
    pairs = set(zip(owners, map(bytes, vectors), strict=True))
    assert len(pairs) == len(set(owners)) == len(set(map(bytes, vectors)))


@pytest.mark.parametrize(("task", "part"), [("control_function", 0), ("control_task", 1)])
def test_controls_follow_the_task_seed_and_not_the_fit_seed(task, part):
    drawn = served(fit(task))[part]
    assert np.array_equal(drawn, served(fit(task, seed=5))[part])
    assert not np.array_equal(drawn, served(replace(fit(task), task_seed=1))[part])


def test_pairs_join_the_word_to_its_head():
    heads = np.roll(np.arange(len(EXAMPLES.labels)), 1)
    pairs = replace(EXAMPLES, rows=np.column_stack([EXAMPLES.rows, heads]))
    for recipe in fit(), fit("control_function", "type"):
        single = served(recipe)[0]
        joined = served(recipe, replace(WORKLOAD, examples=pairs))[0]
        assert np.array_equal(joined, np.hstack([single, single[heads]]))
    recipe = fit("control_task", "type")
    assert np.array_equal(served(recipe, replace(WORKLOAD, examples=pairs))[1], served(recipe)[1])


def test_baselines_equal_counting_by_hand():
    examples = blobs(train=600).examples
    words = list(zip(examples.forms.tolist(), examples.labels.tolist(), strict=True))
    train, test = words[examples.splits["train"]], words[examples.splits["test"]]
    overall, by_form = Counter(label for _, label in train), Counter(train)

    def guess(form):
        return max(overall, key=lambda label: (by_form[form, label], overall[label]))

    summary = OBJECTIVES["classes"].summary(examples).test
    assert summary.lookup_accuracy == np.mean([guess(form) == label for form, label in test])
    assert summary.majority_accuracy == np.mean([guess(None) == label for _, label in test])


def test_swapped_groups_take_their_labels_from_one_other_group_each():
    sizes = np.random.default_rng(0).integers(1, 9, 50)
    groups = np.repeat(np.arange(50), sizes)
    examples = replace(EXAMPLES, labels=np.arange(len(groups)), sentences=groups)
    drawn = CONTROLS["swapped_groups"].labels(examples, OBJECTIVES["classes"], 0)
    donors = [set(groups[drawn[groups == group]]) for group in range(50)]
    assert sorted(donor for (donor,) in donors) == list(range(50))
    assert sum(donor == {group} for group, donor in enumerate(donors)) < 5
