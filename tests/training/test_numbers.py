from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import probing
from probing.core.spec import SPLITS, Optimizer
from tests.blobs import VECTORS, blobs, fit, train

RANDOM = np.random.default_rng(0)
INPUTS = RANDOM.standard_normal((9000, 6))
VALUES = 40 + 10 * (INPUTS[:, 0] + 0.5 * RANDOM.standard_normal(9000))
PARTS = np.repeat(SPLITS, 3000)
MLP = {"layers": 1, "lr": 1e-2, "max_steps": 800, "seeds": 1}


@pytest.mark.parametrize("options", [{"probe": "ridge"}, MLP], ids=["ridge", "mlp"])
def test_information_and_gain_recover_that_of_a_gaussian_channel(options):
    result = probing.evaluate(INPUTS, VALUES, splits=PARTS, objective="numbers", **options)
    test = result.recommended.test
    assert test["information"].value == pytest.approx(np.log(1 + 1 / 0.25) / 2, abs=0.04)
    assert test["f_ent"].value == pytest.approx(test["information"].value, abs=0.02)
    assert test["r2"].value == pytest.approx(0.8, abs=0.02)
    assert "acc" not in test
    assert result.warnings == []

    errors = result.recommended.model.predict(INPUTS) - VALUES
    spread = np.sqrt(np.mean(errors[3000:6000] ** 2))
    assert test["loss"].value == pytest.approx(-stats.norm.logpdf(errors[6000:], 0, spread).mean())


def test_a_wider_spread_in_test_is_no_information():
    values = RANDOM.standard_normal(9000) * np.repeat([1, 5, 5], 3000)
    result = probing.evaluate(INPUTS, values, splits=PARTS, objective="numbers", probe="ridge")
    assert result.recommended.test["information"].value == pytest.approx(0, abs=1e-3)


def test_stacked_steps_equal_autograd():
    workload = blobs()
    values = workload.vectors[VECTORS][:, :2].astype(float) ** 2
    workload = replace(
        workload, examples=replace(workload.examples, labels=values, classes=("a", "b"))
    )
    stacked = replace(fit(layers=2), data=replace(fit().data, objective="numbers"))
    looped = replace(stacked, optimizer=Optimizer(1e-2, 0, "torch.optim.AdamW"))
    ours, theirs = (each.result for each in train([stacked, looped], workload))
    assert ours.curve[-1][1] < ours.curve[0][1]
    assert ours.test.loss_sums == pytest.approx(theirs.test.loss_sums, rel=1e-4)


def test_the_code_saves_the_same_bits_in_any_unit_and_has_no_ratio():
    options = {"objective": "numbers", "probe": "ridge", "alpha": 1, "codelength": True}
    rows = [
        probing.evaluate(INPUTS, VALUES * unit, **options).criteria.iloc[0] for unit in (1, 1e-4)
    ]
    assert rows[0].bits_saved == pytest.approx(rows[1].bits_saved, rel=1e-4)
    assert rows[0].bits_saved / 6300 == pytest.approx(np.log2(5) / 2, abs=0.05)
    assert np.isnan(rows[0].compression)


@pytest.mark.parametrize(
    ("labels", "options", "shown"),
    [
        (VALUES, {"probe": "logistic"}, "probe mlp or ridge"),
        (np.ones(9000), {}, "1 in every training example"),
        (["tall"] * 9000, {}, "'tall'"),
        ([np.inf, *VALUES[1:]], {}, "inf"),
        (VALUES, {"probe": "ridge", "C": 1}, 'belongs to probe="logistic"'),
        (VALUES > 40, {"probe": "ridge", "objective": "classes"}, 'objective="numbers"'),
    ],
)
def test_bad_input_is_named(labels, options, shown):
    with pytest.raises(ValueError, match=shown):
        probing.evaluate(INPUTS, labels, **{"objective": "numbers", **options})


def test_a_poor_probe_that_is_merely_less_sure_than_the_prior_is_not_decodable():
    random = np.random.default_rng(0)
    vectors, values = (
        random.standard_normal((900, 250)),
        random.standard_normal(900) * np.repeat([1, 1, 4], 300),
    )
    result = probing.evaluate(
        vectors, values, splits=np.repeat(SPLITS, 300), objective="numbers", probe="ridge", alpha=1
    )
    assert result.recommended.test["information"].low > 0
    assert not result.recommendations[0].decodable
