"""Damage to a result file is named, gives no wrong value, and costs only the lines that it hit."""

import json
import lzma
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from probing.errors import InputError
from probing.findings import analyse
from probing.report.terminal import summary
from probing.store import Store, record_request
from tests.damage import cuts, flipped, flips

RELEASED = Path(__file__).parent / "released/format_1"
UNCHECKED = (RELEASED / "results/every-task.jsonl").read_bytes()  # it has no checksums
STORED = Store(RELEASED).read()


@pytest.fixture
def read(tmp_path):
    def read(content, name="file.jsonl"):
        path, store = tmp_path / "results" / name, Store(tmp_path)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        results = store.read()
        assert path.read_bytes() == content
        return results, store.damaged.get(path)

    return read


@pytest.fixture
def written(tmp_path):
    return Store(tmp_path / "new").write(STORED.values()).read_bytes()


def edited(content, path, value, task="probing"):
    rows = [json.loads(line) for line in content.splitlines()]
    (row,) = (row for row in rows if row["result"]["fit"]["task"] == task)
    *parents, last = (int(part) if part.isdigit() else part for part in path.split("."))
    holder = reduce(getitem, parents, row["result"])
    if value is ...:
        del holder[last]
    else:
        holder[last] = value
    return "\n".join(map(json.dumps, rows)).encode(), row["key"]


def test_a_cut_or_a_flip_costs_only_the_lines_that_it_hit(read, written):
    formats = [flipped(written, len(b'{"format":'), bit) for bit in range(8)]
    for content in *cuts(written), *flips(written), *formats:
        results, named = read(content)
        intact = set(written.splitlines()) & set(content.split(b"\n"))
        assert {json.loads(line)["key"] for line in intact} <= results.keys()
        assert results == {key: STORED[key] for key in results}
        assert named or results == STORED


def test_a_possible_value_that_was_edited_is_named(read, written):
    content, key = edited(written, "test.loss_sums.0", 9.5)
    results, named = read(content)
    assert "not those that were stored" in named
    assert results.keys() == STORED.keys() - {key}


def test_lines_that_a_script_filtered_and_wrote_again_still_count(read, written):
    def as_jq(number):
        return int(float(number)) if float(number).is_integer() else float(number)

    rows = [json.loads(line, parse_float=as_jq) for line in written.splitlines()[1:]]
    rows = [dict(reversed(row.items())) for row in rows]
    results, named = read("\n".join(map(json.dumps, rows)).encode())
    assert (list(results.values()), named) == (list(STORED.values())[1:], None)


def test_any_line_end_and_a_name_in_capitals_are_read(read, written):
    assert read(written.replace(b"\n", b"\r"), "FILE.JSONL") == (STORED, None)


@pytest.mark.parametrize(
    ("path", "value", "shown"),
    [
        ("test.hits.0", 4500, "test.hits"),
        ("test.hits.0", -1, "test.hits"),
        ("test.hits.0", ..., "test.hits"),
        ("dev.hits", [], "dev.hits"),
        ("dev.hits", ..., "dev.hits"),
        ("test.words.0", 11, "test.words"),
        ("test.words", [], "test.words"),
        ("test.loss_sums.0", -3.0, "test.loss_sums"),
        ("test.loss_sums.0", ..., "test.loss_sums"),
        ("test.unseen_hits", 99, "unseen_hits"),
        ("test", None, "scores"),
        ("best_step", 999, "best_step"),
        ("summary.classes.0", ..., "each class"),
        ("summary.classes.0", "T01", "repeat"),
        ("summary.train.label_counts.0", -5, "summary.train"),
        ("summary.test.majority_accuracy", 4.8, "summary.test"),
        ("fit.optimizer.lr", float("nan"), "not finite"),
        ("code.bits.0", ..., "code.bits"),
        ("code.words.0", 999, "code.words"),
    ],
)
def test_an_impossible_value_is_named_without_a_checksum(read, path, value, shown):
    content, key = edited(UNCHECKED, path, value, "codelength" if "code" in path else "probing")
    results, named = read(content)
    assert shown in named
    assert results.keys() == STORED.keys() - {key}


def test_no_flip_without_a_checksum_gives_a_traceback_or_an_impossible_accuracy(read):
    for content in flips(UNCHECKED, 120):
        results, named = read(content)
        assert len(results) == len(STORED) or (named and len(results) >= len(STORED) - 2)
        assert all(0 <= each.test.accuracy <= 1 for each in results.values() if each.test)
        if not named:
            assert summary(analyse(results.values()))


@pytest.mark.parametrize("checksums", [True, False])
def test_a_damaged_xz_file_gives_no_wrong_value_and_keeps_its_start(read, written, checksums):
    packed = lzma.compress(written if checksums else UNCHECKED)
    for content in *cuts(packed), *flips(packed):
        results, named = read(content, "file.jsonl.xz")
        assert named
        assert results == {key: STORED[key] for key in results}
    assert len(read(packed[:-100], "file.jsonl.xz")[0]) >= len(STORED) - 2


def test_damage_to_a_list_of_fits_is_named(tmp_path, caplog):
    record_request(folder := tmp_path / "sweeps/1", STORED)
    whole = (folder / "fits.txt").read_bytes()
    for content in flipped(whole, 3, 7), whole[:-9]:
        caplog.clear()
        (folder / "fits.txt").write_bytes(content)
        assert len(Store(tmp_path).requested("latest")[1] & STORED.keys()) == len(STORED) - 1
        assert str(folder / "fits.txt") in caplog.text
    (folder / "fits.txt").write_bytes(b"")
    with pytest.raises(InputError, match=r"fits\.txt"):
        Store(tmp_path).requested("latest")
