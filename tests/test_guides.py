"""The guides under docs/: their code runs, and prints what the page shows."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"
NUMBER = re.compile(r"-?\d+\.\d+")
# What each guide asks its reader to copy, by its place in the folder `data` beside UD_ROOT.
NEEDS = {
    "monitors": ["imdb_counterfactual/test_paired.tsv"],
    "pairs": ["blimp", "truth/cities.csv"],
}


def steps_of(page):
    return re.findall(r"```python\n(.*?)```\n```text\n(.*?)```", page, re.S)


@pytest.mark.slow
@pytest.mark.parametrize("name", NEEDS)
def test_a_guide(name, ud_root, tmp_path, monkeypatch, capsys):
    for path in (ud_root.parent / "data" / each for each in NEEDS[name]):
        if not path.exists():
            pytest.skip(f"needs {path.name} in the folder data beside UD_ROOT")
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    page, names = (DOCS / f"{name}.md").read_text("utf-8"), {}
    assert len(steps_of(page)) == page.count("```python")
    for code, shown in steps_of(page):
        exec(code, names)
        printed = capsys.readouterr().out
        assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
        numbers = [[*map(float, NUMBER.findall(text))] for text in (printed, shown)]
        assert numbers[0] == pytest.approx(numbers[1], abs=0.005, rel=0.02)
