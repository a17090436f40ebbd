"""Figures from independent scripts on plain transformers and converged scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import probing


@pytest.fixture(scope="module")
def data(ud_root):
    if not (ud_root.parent / "data/truth").is_dir():
        pytest.skip("needs the folders data/truth and data/world_place beside UD_ROOT")
    return ud_root.parent / "data"


@pytest.mark.slow
def test_truth_and_its_transfer(data):
    cities, negated, spanish = (
        pd.read_csv(data / f"truth/{name}.csv") for name in ("cities", "neg_cities", "sp_en_trans")
    )
    splits = np.array(["train", "train", "train", "dev", "test"])[np.arange(1496) // 2 % 5]
    negated = negated[splits == "test"]
    texts = pd.concat([cities, negated, spanish]).statement
    vectors = np.split(
        probing.activations(texts, "HuggingFaceTB/SmolLM2-135M-Instruct", 15)[15], [1496, 1794]
    )
    others = {"negated": (vectors[1], negated.label), "spanish": (vectors[2], spanish.label)}
    result = probing.scan(vectors[0], cities.label, splits=splits, C=0.01, also_test=others)

    def values(scores, *further):
        return [scores[name].value for name in ("acc", "auroc", *further)]

    own = values(result.best.test, "loss", "recall_at_1pct_fpr")
    assert own == pytest.approx([0.8624, 0.9506, 0.2850, 0.5101], abs=0.002)
    assert values(result.best.transfer["negated"]) == pytest.approx([0.4698, 0.0610], abs=0.002)
    assert values(result.best.transfer["spanish"]) == pytest.approx([0.7627, 0.8223], abs=0.002)
    assert result.transfer.verdict.tolist() == ["inverts", "holds"]
    means = probing.scan(vectors[0], cities.label, splits=splits, probe="means", standardize=False)
    assert means.best.test["auroc"].value == pytest.approx(0.9167, abs=0.002)


@pytest.mark.slow
def test_places_and_what_layer_0_already_gives(data):
    places = pd.read_csv(data / "world_place/world_place.csv", keep_default_na=False)[::8]
    vectors = probing.activations(places.name, "EleutherAI/pythia-160m", [0, 6])
    labels, as_the_script = places[["latitude", "longitude"]], {"alpha": 1000, "folds": 5}
    result = probing.scan(vectors, labels, splits=places.is_test, layers=6, **as_the_script)
    assert result.best.test["r2"].value == pytest.approx(0.5076, abs=0.002)
    assert result.baselines.set_index("baseline").r2["layer 0"] == pytest.approx(0.4486, abs=0.002)
    assert "Most of its information is also in: layer 0" in str(result)

    held_out = places.country.isin(sorted(set(places.country))[4::5]).rename("is_test")
    new = probing.scan(vectors[6], labels, splits=held_out, groups=places.country, **as_the_script)
    assert new.best.test["r2"].value == pytest.approx(-0.634, abs=0.002)
    # The probe misplaces new countries, yet it ranks them far better than chance.
    means = new.predictions.groupby("group").mean(numeric_only=True)
    assert stats.spearmanr(means.label_latitude, means.prediction_latitude).pvalue < 1e-4
    assert new.decodable and "does not clearly beat the prior" in str(new).splitlines()[0]
