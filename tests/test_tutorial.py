"""docs/tutorial.md: its code runs, prints what the page shows, and bears out what the page says."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs/tutorial.md"
NUMBER = re.compile(r"-?\d+\.\d+")


def wording(text):
    return NUMBER.sub("#", text).split()


def numbers(text):
    return [float(found) for found in NUMBER.findall(text)]


@pytest.mark.slow
def test_the_tutorial(ud_root, tmp_path, monkeypatch, capsys):
    if not (data := ud_root.parent / "data/truth").is_dir():
        pytest.skip("needs the folder data/truth beside UD_ROOT")
    for name in ("cities.csv", "neg_cities.csv", "sp_en_trans.csv"):
        (tmp_path / name).symlink_to(data / name)
    monkeypatch.chdir(tmp_path)

    page, names = PAGE.read_text("utf-8"), {}
    steps = re.findall(r"```python\n(.*?)```\n```text\n(.*?)```", page, re.S)
    assert len(steps) == page.count("```python")
    for code, shown in steps:
        exec(code, names)
        printed = capsys.readouterr().out
        assert wording(printed) == wording(shown)
        assert numbers(printed) == pytest.approx(numbers(shown), abs=0.005)

    cities, result, moved, checked = (names[n] for n in ("cities", "result", "moved", "checked"))
    assert (cities.city.nunique(), cities.country.nunique()) == (748, 108)
    assert cities.statement.str.endswith(".").all()
    assert (result.decodable, result.best.layer, result.warnings) == (True, 20, [])
    assert result.layers.layer[~result.layers.clearly_worse].tolist() == [15, 20]
    assert result.baselines.acc.between(0.45, 0.55).all()

    assert moved.transfer.verdict.tolist() == ["inverts", "fails"]
    assert any("groups of 100% of the rows of negations" in line for line in moved.warnings)
    assert moved.transfer.acc.between(0.45, 0.55).all()

    assert checked.beyond.adds.all() and checked.beyond.alone.max() < 0.05
    assert checked.beyond.information.min() > 0.9 * checked.best.test["information"].value

    folder = result.report("outputs/cities").parent
    assert {"predictions.csv", "probe.safetensors"} <= {path.name for path in folder.iterdir()}
