"""A scan is stored as it goes, and opens again without its model."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import probing
from probing.engine import scanner
from probing.errors import InputError
from tests.scan.test_command import THINGS
from tests.scan.test_vectors import LABELS, VECTORS, layers
from tests.tiny_model import make_tiny_model

TABLES = "layers", "baselines", "transfer", "erasure", "predictions"
OTHER = np.random.default_rng(2).integers(2, size=300)


def assert_same(one, other):
    assert (type(one), str(one), one.key) == (type(other), str(other), other.key)
    assert (one.best.layer, one.best.test) == (other.best.layer, other.best.test)
    assert np.array_equal(one.best.probe.direction, other.best.probe.direction)
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name))


@pytest.fixture
def validated(monkeypatch):
    """The layers that are cross-validated, in order. A layer in `.fatal` interrupts the scan."""

    class Seen(list):
        fatal = ()

    seen, validate = Seen(), scanner.validate

    def watched(learner, *rest):
        if hasattr(learner, "fits"):
            if (layer := learner.fits[0].representation.encoder) in seen.fatal:
                raise KeyboardInterrupt
            seen.append(layer)
        return validate(learner, *rest)

    monkeypatch.setattr(scanner, "validate", watched)
    return seen


def test_a_killed_scan_carries_on_at_the_layer_where_it_stopped(tmp_path, validated):
    whole = probing.scan(VECTORS, LABELS)
    validated[:], validated.fatal = [], ["2"]
    with pytest.raises(KeyboardInterrupt):
        probing.scan(VECTORS, LABELS, cache=tmp_path)
    validated.fatal = []
    assert_same(probing.scan(VECTORS, LABELS, cache=tmp_path), whole)
    assert_same(probing.scan(VECTORS, LABELS, cache=tmp_path), whole)
    assert validated == ["0", "1", "2", "3"]


def test_a_damaged_validation_is_made_again(tmp_path, validated, caplog):
    whole = probing.scan(VECTORS, LABELS, cache=tmp_path)
    path = min((tmp_path / "validations").iterdir())
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert_same(probing.scan(VECTORS, LABELS, cache=tmp_path), whole)
    assert len(validated) == 5 and f"{path} is damaged" in caplog.text


@pytest.mark.parametrize(
    "change",
    [
        {"labels": OTHER},
        {"labels": np.array(["a", "b"])[LABELS], "also_test": None},
        {"inputs": VECTORS[::-1]},
        {"groups": np.arange(300) // 3},
        {"seed": 1},
        {"folds": 4},
        {"C": [0.01, 1]},
        {"shuffles": 19},
        {"layers": [1, 2]},
        {"standardize": False},
        {"erase": OTHER},
        {"also_test": {"new": layers(seed=2)}},
    ],
)
def test_a_cache_never_answers_another_question(tmp_path, change):
    usual = {"inputs": VECTORS, "labels": LABELS, "C": 1, "also_test": {"new": layers(seed=1)}}
    first = probing.scan(**usual, cache=tmp_path)
    changed = probing.scan(**usual | change, cache=tmp_path)
    assert changed.key != first.key
    assert_same(changed, probing.scan(**usual | change))


def test_a_report_opens_as_the_scan_without_the_model_or_torch(tmp_path):
    model = make_tiny_model(tmp_path / "model")
    other = probing.DataSet(inputs=THINGS.statement.str.upper(), labels=THINGS.kind)
    scan = probing.scan(
        THINGS.statement, THINGS.kind, model=model, groups=THINGS.thing, erase=THINGS.label, C=1,
        also_test={"capitals": other}, untrained=True,
    )  # fmt: skip
    scan.report(tmp_path / "report")
    shutil.rmtree(model)
    shutil.move(tmp_path / "report", folder := tmp_path / "moved")
    assert_same(opened := probing.load_results(folder), scan)
    assert opened.report(tmp_path / "again").read_text() == (folder / "index.html").read_text()

    code = "import probing, sys; print(probing.load_results(sys.argv[1]), 'torch' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code, folder], text=True)
    assert printed == f"{scan} False\n"


def test_several_labels_are_separate_questions_in_one_figure(tmp_path):
    labels = {"signal": LABELS, "coin": OTHER, "size": VECTORS[3, :, 7] + 0.5}
    found = probing.scan(VECTORS, labels)
    assert [scan.decodable for scan in found.values()] == [True, False, True]
    for name, column in labels.items():
        assert found[name].best.test == probing.scan(VECTORS, column).best.test
        assert f"{name}:\n{found[name]}" in str(found)
    assert {text.get_text().strip() for text in found.plot().findobj(Text)} >= labels.keys()

    page = found.report(tmp_path).read_text()
    assert "“signal”, “size” are decodable" in page or "“size”, “signal” are decodable" in page
    assert "“coin” are not shown to be decodable" in page
    opened = probing.load_results(tmp_path)
    assert list(opened) == list(labels)
    for name in labels:
        assert_same(opened[name], found[name])


def test_a_folder_without_results_and_a_damaged_report_are_named(tmp_path):
    with pytest.raises(InputError, match="neither a scan's report nor"):
        probing.load_results(tmp_path)
    probing.scan(VECTORS, LABELS, C=1).report(tmp_path)
    record = json.loads((tmp_path / "scan.json").read_text())
    record["scans"][0]["results"].append("0" * 32)
    (tmp_path / "scan.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="incomplete or damaged"):
        probing.load_results(tmp_path)


def test_a_cached_probe_reads_with_the_model_where_it_now_is(tmp_path):
    texts, labels = (
        [f"{'ab'[n % 2]} {'cdefg'[n % 5]} {'hij'[n % 3]}" for n in range(30)],
        [0, 1] * 15,
    )
    options = {"layers": 1, "pooling": "mean", "C": 1, "shuffles": 19, "cache": tmp_path / "cache"}
    (tmp_path / "old").mkdir()
    first = probing.scan(texts, labels, model=make_tiny_model(tmp_path / "old/tiny"), **options)
    expected = first.best.probe.predict_proba(texts)
    (tmp_path / "old").rename(tmp_path / "new")
    again = probing.scan(texts, labels, model=tmp_path / "new/tiny", **options)
    assert again.key == first.key
    np.testing.assert_allclose(again.best.probe.predict_proba(texts), expected, atol=1e-5)
