"""The probes and the encoder, as scikit-learn's own tools use them."""

import pickle
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from transformers import AutoModel, AutoTokenizer

import probing
from tests.tiny_model import make_tiny_model

RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.standard_normal((200, 8)) * np.arange(1, 9) + 3
VALUES = VECTORS[:, 0] + VECTORS[:, 1] / 2 + RANDOM.standard_normal(200)
THINGS = pd.read_csv(files("probing.corpus") / "sample/things.csv")[::3]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@parametrize_with_checks([probing.ProbeClassifier(), probing.ProbeRegressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cuts", [[4.5], [3.5, 5.5]])
def test_the_classifier_is_logistic_regression_at_the_strength_that_scan_chooses(cuts):
    labels = np.array(["low", "mid", "top"])[np.digitize(VALUES, cuts)]
    ours = probing.ProbeClassifier().fit(VECTORS, labels)
    theirs = make_pipeline(StandardScaler(), LogisticRegression(C=ours.C_, tol=1e-9, max_iter=999))
    expected = theirs.fit(VECTORS, labels).predict_proba(VECTORS)
    assert ours.predict_proba(VECTORS) == pytest.approx(expected, abs=1e-3)
    assert ours.probe_.predict(VECTORS).tolist() == ours.predict(VECTORS).tolist()
    assert probing.scan(VECTORS, labels).layers.C.item() == ours.C_


def test_the_regressor_is_ridge_at_the_strength_that_scan_chooses():
    ours = probing.ProbeRegressor().fit(VECTORS, VALUES)
    theirs = make_pipeline(StandardScaler(), Ridge(ours.alpha_)).fit(VECTORS, VALUES)
    assert ours.predict(VECTORS) == pytest.approx(theirs.predict(VECTORS), abs=1e-3)
    assert probing.scan(VECTORS, VALUES).layers.alpha.item() == ours.alpha_


def test_groups_keep_copies_from_choosing_a_probe_that_memorises():
    groups = np.arange(200) // 5
    vectors, labels = RANDOM.standard_normal((40, 100))[groups], groups // 4 % 2
    assert probing.ProbeClassifier().fit(vectors, labels).C_ >= 10
    assert probing.ProbeClassifier().fit(vectors, labels, groups).C_ <= 0.01
    with sklearn.config_context(enable_metadata_routing=True):
        probe = probing.ProbeClassifier().set_fit_request(groups=True)
        given = {"cv": GroupKFold(4), "params": {"groups": groups}, "scoring": "neg_log_loss"}
        assert cross_val_score(probe, vectors, labels, **given).mean() > -0.8


def test_a_pipeline_from_texts_scores_as_the_same_probe_on_their_activations(tiny):
    encoder, probe = probing.Encoder(tiny, layer=1, pooling="max"), probing.ProbeClassifier()
    vectors = probing.activations(THINGS.statement, tiny, 1, pooling="max")[1]
    given = {"groups": THINGS.thing, "cv": GroupKFold(3), "scoring": "neg_log_loss"}
    pipeline = make_pipeline(encoder, probe)
    scores = cross_val_score(pipeline, THINGS.statement, THINGS.kind, **given)
    assert scores == pytest.approx(cross_val_score(probe, vectors, THINGS.kind, **given), abs=1e-3)

    search = GridSearchCV(pipeline, {"encoder__layer": [0, 2]}, cv=3)
    restored = pickle.loads(pickle.dumps(search.fit(THINGS.statement, THINGS.kind)))
    assert restored.predict(["A saw."]).tolist() == search.predict(["A saw."]).tolist()


def test_an_encoder_goes_in_as_the_model(tiny):
    texts, encoder = (THINGS.statement, THINGS.kind), probing.Encoder(tiny, 1, pooling="max")
    by_options = probing.scan(*texts, model=tiny, layers=1, pooling="max", C=1)
    assert probing.scan(*texts, model=encoder, C=1).key == by_options.key
    assert probing.scan(*texts, model=encoder, pooling="mean", C=1).key != by_options.key
    words = [["A", "pear"]]
    assert np.array_equal(
        probing.embed(words, encoder), probing.embed(words, tiny, 1, pooling="max")
    )
    with pytest.raises(TypeError, match="'polling'"):
        probing.scan(*texts, model=tiny, polling="max")


def test_cloning_an_encoder_shares_a_loaded_model(tiny):
    model = AutoModel.from_pretrained(tiny)
    encoder = probing.Encoder(model, tokenizer=AutoTokenizer.from_pretrained(tiny))
    assert clone(encoder).model is model
    assert encoder.transform(["A saw."]) == pytest.approx(
        probing.Encoder(tiny).transform(["A saw."])
    )


@pytest.mark.parametrize("labels", [VALUES > 4.5, np.where(VALUES > 4.5, "yes", "no")])
def test_a_saved_probe_is_of_one_class_whatever_its_labels(labels, tmp_path):
    options = {"layers": 0, "seeds": 1, "max_steps": 20, "standardize": False}
    probe = probing.evaluate(VECTORS, labels, **options).recommended.model
    loaded = probing.load_probe(probe.save(tmp_path / "probe.safetensors"))
    assert type(loaded) is type(probe) and np.array_equal(loaded.direction, probe.direction)
