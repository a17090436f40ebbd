import json
import lzma
from dataclasses import fields, replace

import pytest

from probing.core.spec import Fit, Optimizer, Probe
from probing.core.tasks import counterpart
from probing.errors import InputError
from probing.store import Store, record_request
from tests.blobs import VECTORS, fit, train


@pytest.fixture(scope="module")
def results():
    return [each.result for each in train([fit(), fit(seed=1), fit(layers=1, lr=1e38)])]


def test_equal_recipes_have_equal_keys():
    assert fit(optimizer=Optimizer(1, 0)).key == fit(optimizer=Optimizer(1.0, -0.0)).key
    assert fit(probe=Probe(0, 10)).key == fit(probe=Probe(0, 160)).key
    assert fit(unit="token").key == fit(unit="type").key
    other_layer = replace(fit(), representation=replace(VECTORS, encoder="other", layer=3))
    control = counterpart(other_layer, "control_function", unit="token", task_seed=0)
    assert control.key == fit("control_function").key


def test_every_field_counts_towards_the_key():
    recipe = fit()
    other = replace(VECTORS, encoder="other")
    keys = {replace(recipe, **{field.name: other}).key for field in fields(Fit)}
    assert len(keys | {recipe.key}) == len(fields(Fit)) + 1


@pytest.mark.parametrize("compress", [False, True])
def test_results_come_back_whole_and_once(results, compress, tmp_path):
    path = Store(tmp_path).write(results)
    if compress:
        path.write_bytes(lzma.compress(path.read_bytes()))
        path.rename(f"{path}.xz")
    Store(tmp_path).write(results[:1])
    assert Store(tmp_path).read() == {result.fit.key: result for result in results}


@pytest.mark.parametrize(
    "damage",
    [
        lambda line: line[:100],
        lambda line: b"\xff\x00",
        lambda line: b"[]",
        lambda line: line.replace(b'"seed":73', b'"seed":74'),
    ],
)
def test_damaged_file_is_named_and_left_alone(results, damage, tmp_path, caplog):
    path = Store(tmp_path).write(results)
    first, *rest = path.read_bytes().splitlines()
    path.write_bytes(content := b"\n".join([damage(first), *rest]))
    assert list(Store(tmp_path).read().values()) == results[1:]
    assert str(path) in caplog.text
    assert path.read_bytes() == content


def test_file_resaved_on_windows_reads_the_same(results, tmp_path):
    path = Store(tmp_path).write(results)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    store = Store(tmp_path)
    assert (list(store.read().values()), store.damaged) == (results, {})


def test_newer_format_asks_for_an_upgrade(results, tmp_path):
    path = Store(tmp_path).write(results[:1])
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 4, "checksum": "new"}))
    with pytest.raises(InputError, match=r"format 4.*Upgrade"):
        Store(tmp_path).read()


def test_latest_sweep_is_the_last_one_that_asked_for_fits(tmp_path):
    record_request(tmp_path / "sweeps/2030-01-01", ["a" * 32])
    record_request(tmp_path / "sweeps/2030-01-02/0", ["b" * 32])
    record_request(tmp_path / "sweeps/2030-01-02/1", ["c" * 32])
    (tmp_path / "sweeps/2030-01-03").mkdir()  # a dry run
    assert Store(tmp_path).requested("latest")[1] == {"b" * 32, "c" * 32}
    assert Store(tmp_path).requested(str(tmp_path / "sweeps/2030-01-01"))[1] == {"a" * 32}
