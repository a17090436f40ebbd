"""Texts, against the user's own forward pass; and the two commands on tables of them."""

import json
import re
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import probing
from probing.cli.scan import main
from probing.encoders.transformer import opening
from tests.analysis.simulate import BROWSER_FLAGS
from tests.tiny_model import make_tiny_model

REPOSITORY = Path(__file__).parents[2]
TEXTS = ["Dogs bark.", " The café [SEP] didn't close, NA said ", "x", "One more text\nof two lines"]
THINGS = pd.read_csv(files("probing.corpus") / "sample/things.csv")[::2][:90]
POOLS = {
    "last": lambda x: x[-1],
    "first": lambda x: x[0],
    "mean": lambda x: x.mean(0),
    "max": lambda x: x.amax(0),
}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def loads(monkeypatch):
    seen, load = [], opening.load_model
    monkeypatch.setattr(opening, "load_model", lambda *given: seen.append(given) or load(*given))
    return seen


def by_hand(model, texts, pooling, **options):
    tokenizer, network = AutoTokenizer.from_pretrained(model), AutoModel.from_pretrained(model)
    network = network.get_encoder() if network.config.is_encoder_decoder else network
    with torch.no_grad():
        states = [
            network(
                **tokenizer(t, return_tensors="pt", **options), output_hidden_states=True
            ).hidden_states
            for t in texts
        ]
    return np.array([[POOLS[pooling](layer[0]) for layer in own] for own in states]).transpose(
        1, 0, 2
    )


@pytest.mark.parametrize("pooling", POOLS)
def test_every_pooling_equals_an_unpadded_forward_pass(tiny, pooling):
    found = probing.activations(pd.Series(TEXTS), tiny, pooling=pooling)
    assert list(found) == [0, 1, 2]
    assert np.stack(list(found.values())) == pytest.approx(by_hand(tiny, TEXTS, pooling), abs=1e-5)


@pytest.mark.parametrize(
    ("model", "pooling"),
    [
        ("distilbert/distilgpt2", "last"),
        ("sentence-transformers/all-MiniLM-L6-v2", "mean"),
        ("google-t5/t5-small", "mean"),
    ],
)
def test_real_models_pool_as_their_kind_asks(model, pooling):
    texts = [text for text in TEXTS if text != "x"]  # one token gets a start token in a decoder
    found = probing.activations(texts, model, [3, -1])
    for ours, theirs in zip(found.values(), by_hand(model, texts, pooling)[[3, -1]], strict=True):
        assert np.abs(ours - theirs).max() < 1e-5 * np.abs(theirs).max()


def test_bos_is_the_tokenizers_own_start_token_and_is_never_doubled(tiny):
    model = "distilbert/distilgpt2"
    theirs = by_hand(model, [f"<|endoftext|>{text}" for text in TEXTS], "last")[2]
    assert probing.activations(TEXTS, model, 2, bos=True)[2] == pytest.approx(theirs, abs=1e-4)
    assert np.array_equal(
        *(probing.activations(TEXTS, tiny, 2, bos=bos)[2] for bos in (True, False))
    )
    with pytest.raises(ValueError, match="has no tokens"):
        probing.activations(["a", ""], model)


def test_a_long_text_is_refused_or_cut_as_the_tokenizer_cuts_it(tiny, caplog):
    texts = ["short", "a b " * 300]
    with pytest.raises(ValueError, match=r"longer than the 512 tokens.*with 602.*truncate"):
        probing.activations(texts, tiny)
    theirs = by_hand(tiny, texts, "mean", truncation=True, max_length=512)[2]
    assert probing.activations(texts, tiny, 2, truncate=True)[2] == pytest.approx(theirs, abs=1e-5)
    assert "1 text(s) are cut" in caplog.text


def test_one_pass_serves_all_layers_and_the_cache_a_second_call(tiny, loads, tmp_path):
    first, second = (
        probing.scan(THINGS.statement, THINGS.kind, model=tiny, cache=tmp_path, C=1) for _ in "12"
    )
    assert len(loads) == 1
    assert first.best.test == second.best.test
    vectors = probing.scan(probing.activations(THINGS.statement, tiny), THINGS.kind, C=1)
    assert vectors.best.test == first.best.test


def test_models_are_compared_beside_every_baseline(tiny, tmp_path):
    other, labels = (
        shutil.copytree(tiny, tmp_path / "other"),
        THINGS.statement.str.contains("an animal"),
    )
    texts = THINGS.statement.mask(np.arange(90) == 3)
    result = probing.scan(
        texts, labels.mask(texts.isna()), model=[tiny, other], layers=[2], untrained=True, C=1
    )
    assert result.layers[["model", "layer"]].to_numpy().tolist() == [["tiny", 2], ["other", 2]]
    baselines = result.baselines.set_index("baseline")
    assert list(baselines.index) == [
        "shuffled labels",
        "prior",
        "layer 0",
        "length",
        "bag of words",
        "untrained",
    ]
    assert baselines.acc["bag of words"] > 0.95
    assert "clearly worse than: bag of words; and not clearly better than: layer 0" in str(result)
    assert result.predictions.text.equals(texts.dropna().rename("text"))

    saved = probing.load_probe(result.best.probe.save(tmp_path / "probe.safetensors"))
    chances = result.best.probe.predict_proba(probing.activations(TEXTS, tiny)[2])
    assert saved.predict_proba(TEXTS) == pytest.approx(chances)
    assert saved.classes == (False, True)


def test_a_saved_probe_never_turns_on_remote_code(tiny, tmp_path):
    model = shutil.copytree(tiny, tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "own.Own"}}))
    (model / "own.py").write_text("raise SystemExit('it ran')")
    probe = probing.scan(THINGS.statement, THINGS.kind, model=model, probe="means").best.probe
    probe.trust_remote_code = True
    assert len(probing.load_probe(probe.save(tmp_path / "p")).predict(TEXTS)) == 4


@pytest.fixture(scope="module")
def report(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    table = THINGS.assign(
        statement="=<script>alert(1)</script>" + THINGS.statement, kind="<b>" + THINGS.kind
    )
    table.to_csv(folder / "things.csv", index=False, sep=";")
    table.drop(columns="thing").to_parquet(folder / "<i>more.parquet")
    columns = ["--text", "statement", "--label", "kind", "--group", "thing", "--model", str(tiny)]
    main(
        [
            str(folder / "things.csv"),
            *columns,
            "--also-test",
            str(folder / "<i>more.parquet"),
            "--out",
            str(folder),
        ]
    )
    return folder


def test_the_command_writes_the_report_the_predictions_and_the_probe(report):
    predictions = pd.read_csv(report / "predictions.csv")
    assert len(predictions) == 90
    assert predictions.text.str.startswith("'=<script>").all()
    assert (
        probing.load_probe(report / "probe.safetensors").predict(["A pear."])[0].startswith("<b>")
    )
    page = (report / "index.html").read_text("utf-8")
    assert not re.search(r"<(script|b|i)>|\bnan\b|\bNone\b", re.sub('base64,[^"]*', "", page))
    assert all((report / link).is_file() for link in re.findall(r'href="(?!data:|#)([^"]+)"', page))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_shows_the_answer_on_the_first_screen(report):
    playwright, problems = pytest.importorskip("playwright.sync_api"), []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=BROWSER_FLAGS
        )
        page = browser.new_page(viewport={"width": 1440, "height": 800})
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event, lambda problem: problems.append(problem))
        page.goto((report / "index.html").as_uri())
        assert "On <i>more" in page.inner_text("#answer")
        assert page.locator("#answer img").last.bounding_box()["y"] < 800
        page.set_viewport_size({"width": 375, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        browser.close()
    assert not problems


def test_the_command_refuses_before_any_work(tiny, report, tmp_path, loads):
    (tmp_path / "layers.csv").write_text("mine")
    start = [str(report / "things.csv"), "--model", str(tiny), "--out", str(tmp_path)]
    with pytest.raises(
        SystemExit, match=r"no column 'text'\. Its columns are: 'statement', 'label'"
    ):
        main(start)
    with pytest.raises(SystemExit, match=r"layers\.csv is not from an earlier report"):
        main([*start, "--text", "statement"])
    assert ((tmp_path / "layers.csv").read_text(), loads) == ("mine", [])


def test_a_solved_scan_imports_nothing_that_it_does_not_use():
    code = """
import sys, numpy, probing
probing.scan(numpy.random.rand(60, 3), [0, 1] * 30)
heavy = {"pytorch_lightning", "transformers", "flair", "wandb", "hydra", "matplotlib"}
print(*heavy & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "")


def test_the_readmes_scan(tmp_path, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    code = re.findall(r"```python\n(.*?)```", (REPOSITORY / "README.md").read_text("utf-8"), re.S)[
        0
    ]
    exec(code, names := {})
    assert (names["result"].decodable, names["result"].warnings) == (True, [])
    assert "clearly more information than each" in names["result"]._repr_html_()
