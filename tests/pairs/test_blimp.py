"""BLiMP as it is published, against the accuracies of an independent script."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from transformers import AutoModelForMaskedLM, AutoTokenizer

import probing
from probing.cli.scan import main
from tests.features.test_answers import pseudo_log_p

MODEL = "EleutherAI/pythia-70m"
AGREEMENT = "regular_plural_subject_verb_agreement_1"
# On all 1,000 pairs, and on the first 200.
REFERENCE = {
    "anaphor_gender_agreement": (0.912, 0.880),
    "npi_present_1": (0.411, 0.385),
    AGREEMENT: (0.913, 0.920),
}
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def blimp(ud_root):
    if not (folder := ud_root.parent / "data/blimp").is_dir():
        pytest.skip("needs the folder data/blimp beside UD_ROOT")
    return folder


def test_the_models_own_accuracies(blimp, tmp_path):
    flags = ["--pair", "sentence_good", "sentence_bad", "--model", MODEL, "--layers", "3"]
    main([str(blimp), *flags, "--out", str(tmp_path / "out"), "--cache", str(tmp_path / "cache")])
    suite = probing.load_results(tmp_path / "out")
    for name, expected in REFERENCE.items():
        right = suite[name].predictions.model_right
        assert (right.mean(), right[:200].mean()) == pytest.approx(expected, abs=0.002)
    assert suite[AGREEMENT].decodable
    for said in str(suite), str(suite["npi_present_1"]):
        assert "below chance" in said and "“ever” marks the bad text in 100%" in said
    assert "below chance" not in str(suite[AGREEMENT]) and "One word" not in str(suite[AGREEMENT])


def test_berts_score_equals_a_plain_loop(blimp):
    name, table = (
        "google-bert/bert-base-uncased",
        pd.read_json(blimp / f"{AGREEMENT}.jsonl", lines=True)[:20],
    )
    result = probing.scan_pairs(table.sentence_good, table.sentence_bad, model=name, layers=6)
    model, tokenizer = (
        AutoModelForMaskedLM.from_pretrained(name),
        AutoTokenizer.from_pretrained(name),
    )
    with torch.no_grad():
        expected = [pseudo_log_p(model, tokenizer, text) for text in table.sentence_good]
    np.testing.assert_allclose(result.predictions.model_log_p, expected, atol=1e-3)


def test_swapping_good_and_bad_at_random(blimp):
    table = pd.read_json(blimp / f"{AGREEMENT}.jsonl", lines=True)[:100]
    good, bad = (
        probing.activations(table[name], MODEL, [2, 4], pooling="mean")
        for name in ("sentence_good", "sentence_bad")
    )
    assert probing.scan_pairs(good, bad).decodable
    found = 0
    for seed in range(200):
        swap = np.random.default_rng(seed).random((100, 1)) < 0.5
        sides = ({n: np.where(swap, b[n], a[n]) for n in a} for a, b in ((good, bad), (bad, good)))
        options = {"C": 0.01, "folds": 3, "shuffles": 199, "steering_controls": 0, "seed": seed}
        found += probing.scan_pairs(*sides, **options).decodable
    print(f"{found} of 200")
    assert stats.binomtest(found, 200, 0.05, "greater").pvalue > 0.01
