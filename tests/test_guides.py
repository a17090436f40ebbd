"""The manual's examples run, and print what their pages show.

An example is a `python` or `sh` block with a `text` block right after it. In that block, a line of
three dots stands for any lines that were left out.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```(python|sh)\n((?:(?!```).)*)```\n```text\n(.*?)```", re.S)
NUMBER = re.compile(r"-?\d+\.\d+")
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
GUIDES = [name for name, path in PAGES.items() if EXAMPLE.search(path.read_text("utf-8"))]
# What a guide asks its reader to copy, by its place in the folder `data` beside UD_ROOT.
NEEDS = {
    "monitors": ["imdb_counterfactual/test_paired.tsv"],
    "pairs": ["blimp", "truth/cities.csv"],
    "tutorial": ["truth/cities.csv", "truth/neg_cities.csv", "truth/sp_en_trans.csv"],
}


def assert_shows(shown, printed):
    """Words must be the same, and decimals nearly so, since processors round differently."""
    pattern = r"\s*"
    for line in shown.splitlines():
        if line.strip() == "...":
            pattern += ".*?"
            continue
        for word in line.split():
            pattern += f"({NUMBER.pattern})".join(map(re.escape, NUMBER.split(word))) + r"\s+"
    found = re.fullmatch(pattern, printed + "\n", re.S)
    assert found, f"The page shows\n{shown}\nbut the example prints\n{printed}"
    expected = [float(number) for number in NUMBER.findall(shown)]
    assert [*map(float, found.groups())] == pytest.approx(expected, abs=0.005, rel=0.02)


def shell(commands):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", commands], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_the_tutorials_prose(cities, result, moved, checked, **_):
    assert (cities.city.nunique(), cities.country.nunique()) == (748, 108)
    assert cities.statement.str.endswith(".").all()
    assert (result.decodable, result.best.layer, result.warnings) == (True, 20, [])
    assert result.baselines.acc.between(0.45, 0.55).all()
    assert any("groups of 100% of the rows of negations" in line for line in moved.warnings)
    assert checked.beyond.information.min() > 0.9 * checked.best.test["information"].value
    folder = result.report("outputs/cities").parent
    assert {"predictions.csv", "probe.safetensors"} <= {path.name for path in folder.iterdir()}


@pytest.mark.slow
@pytest.mark.parametrize("name", GUIDES)
def test_a_guide(name, request, tmp_path, monkeypatch, capsys):
    for needed in NEEDS.get(name, []):
        path = request.getfixturevalue("ud_root").parent / "data" / needed
        if not path.exists():
            pytest.skip(f"needs {needed} in the folder data beside UD_ROOT")
        (tmp_path / path.name).symlink_to(path)
    for part in ("probing", "train.py", "analyze.py"):
        (tmp_path / part).symlink_to(ROOT / part)
    monkeypatch.chdir(tmp_path)

    names = {}
    for language, code, shown in EXAMPLE.findall(PAGES[name].read_text("utf-8")):
        if language == "python":
            exec(code, names)
        assert_shows(shown, capsys.readouterr().out if language == "python" else shell(code))
    if name == "tutorial":
        check_the_tutorials_prose(**names)


# The reproduction's one block reads a report that takes a minute to build.
@pytest.mark.parametrize("name", sorted(set(PAGES) - {"reproduction"}))
def test_all_python_is_an_example_with_its_output(name):
    page = PAGES[name].read_text("utf-8")
    examples = EXAMPLE.findall(page)
    assert sum(language == "python" for language, *_ in examples) == page.count("```python")
    assert all(shown.strip() for *_, shown in examples)


def test_other_words_or_numbers_are_noticed():
    assert_shows("...\nscore 0.500 [-0.1, 2]\n...\n", "first\nscore  0.503 [-0.1, 2]\nlast\n")
    for printed in ("score 0.600", "loss 0.500", "score 0.500 more"):
        with pytest.raises(AssertionError):
            assert_shows("score 0.500\n", printed)


@pytest.mark.slow
def test_the_notebook(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "examples/csv_to_monitor.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "commit it without outputs"
    claims = """
assert result.decodable and found.decodable and checked.beyond.adds.all()
assert monitor.flag(new).tolist() == [True, False]
"""
    notebook.cells.append(nbformat.v4.new_code_cell(claims))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 3
