"""With the changelog's overrides, a command asks for the very fits that it did at 6cc93d8.

`upgrade.json` holds a digest of each command's keys, made by that release. Never regenerate it.
"""

import json
import re
import sys
from pathlib import Path

import pytest

from probing.cli import sweep
from probing.cli.train import main
from probing.core.spec import digest

HERE = Path(__file__).parent
SAMPLE, DECODER = "corpus=sample", "encoder.name=distilbert/distilgpt2"
WORDS = "lang=custom corpus=columns target=column probe=logistic lang.path="
TABLE = "lang=custom lang.path=rows.csv corpus=table target=column"
# Each command, and what the changelog says to add to it.
STEPS = {
    f"{SAMPLE} lang=en,fr,es probe.layers=0,1,2": "standardize=false",
    f"{SAMPLE} stopping.max_steps=null": "standardize=false stopping.least_gain=0",
    f"{SAMPLE} probe=logistic": "",
    f"{SAMPLE} probe=structural target=tree_depth": "standardize=false",
    f"{SAMPLE} experiment=paper target=upos lang=en": "",
    f"{SAMPLE} experiment=paper_cpu target=upos lang=en": "",
    f"{SAMPLE} experiment=paper_long target=upos": "",
    "experiment=known_truth": "",
    f"{SAMPLE} probe=logistic {DECODER}": "encoder.bos=false",
    f"{SAMPLE} probe=logistic {DECODER} encoder.bos=true": "",
    f"{TABLE} probe=logistic {DECODER}": "encoder.bos=false",
    f"{TABLE} probe=logistic {DECODER} encoder.pooling=mean encoder.bos=true": "encoder.bos=pooled",
    f"{TABLE} probe=logistic target.column=year": "target.objective=classes",
    f"{TABLE} probe=logistic target.column=half": "target.objective=classes",
    f"{TABLE} probe=logistic corpus.split_column=split corpus.group=year": "",
    f"{WORDS}japanese.txt corpus.split=true": "encoder.as_written=false",
    f"{WORDS}documents.txt corpus.split=true": "corpus.split_documents=true",
    f"{WORDS}prefixed.txt corpus.split=true": "corpus.strip_prefix=false",
}


@pytest.fixture
def keys(tmp_path, monkeypatch):
    """Return a function from overrides to a digest of the keys that their sweep would train."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.root.handlers", [])
    rows = (
        f"Text {n},{n % 2},{1950 + n % 15},{n % 3}.5,{'train' if n % 15 < 11 else 'test'}"
        for n in range(120)
    )
    Path("rows.csv").write_text("\n".join(["text,label,year,half,split", *rows]))
    sentences = {
        "japanese": "猫 N\nが P\n走る V\n\n",
        "documents": "-DOCSTART- O\n\n" + "Dogs N\nbark V\n\n" * 3,
        "prefixed": "en:Dogs N\nen:bark V\n\n",
    }
    for name, sentence in sentences.items():
        Path(f"{name}.txt").write_text(sentence * 30, "utf-8")

    def planned(overrides):
        plans = []
        monkeypatch.setattr(sweep, "outline", plans.extend)
        monkeypatch.setattr(sys, "argv", ["train.py", "-m", *overrides.split(), "dry_run=true"])
        main()
        return digest(sorted({fit.key for plan in plans for fit in plan.fits}))

    return planned


@pytest.mark.parametrize(
    ("command", "added"),
    [pytest.param(*each, marks=[pytest.mark.slow] * ("exp" in each[0])) for each in STEPS.items()],
)
def test_a_command_keeps_its_keys(keys, command, added):
    assert keys(f"{command} {added}") == json.loads((HERE / "upgrade.json").read_text())[command]
    listed = re.findall("`(.*?)`", (HERE.parents[1] / "CHANGELOG.md").read_text("utf-8"))
    assert set(added.split()) <= set(listed)
