"""Probes that are trained on tokens, and what users can give any probe."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import probing
from probing.cli.scan import main
from probing.core.windows import combined, first_above
from probing.engine.calibration import platt
from probing.training.probes import ByToken
from tests.monitors.worlds import PASSAGE, chat, labelled, letters, planted, tiny_decoder

QUICK = {"layers": 1, "shuffles": 99, "folds": 3, "steering_controls": 0, "groups": False}


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return tiny_decoder("llama", tmp_path_factory.mktemp("decoder"))


@pytest.fixture(scope="module")
def result(decoder):
    return probing.scan(*labelled(80), model=decoder[0], tokens="all", **QUICK)


@pytest.fixture(scope="module")
def monitor(result):
    return result.best.probe.monitor(letters(120, 1), also_test={"new": labelled(20, 2)})


def states(decoder, text):
    _, model, tokenizer = decoder
    return model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states[
        1
    ][0]


def assert_is_logistic_on(probe, vectors, labels):
    scaler = StandardScaler().fit(vectors)
    theirs = LogisticRegression(C=0.01, tol=1e-8).fit(scaler.transform(vectors), labels)
    direction = theirs.coef_[0] / scaler.scale_
    units = [each / np.linalg.norm(each) for each in (probe.direction, direction)]
    np.testing.assert_allclose(*units, atol=2e-3)


@pytest.mark.parametrize("window", [0, 1, 3, 50])
def test_windows_equal_a_plain_loop(window):
    generator = np.random.default_rng(window)
    texts = [generator.normal(size=size) for size in (1, 7, 2, 30, 3)]
    expected = []
    for scores in texts:
        size = min(window or len(scores), len(scores))
        means = [scores[end - size : end].mean() for end in range(size, len(scores) + 1)]
        expected.append(max(means))
        first = next((at + size - 1 for at, mean in enumerate(means) if mean > 0.3), None)
        assert first_above(scores, window, 0.3) == first
        early = first_above(scores, window, 0.3, ended=False)
        assert early == (first if 0 < window <= len(scores) else None)
    counts = np.array([*map(len, texts)])
    np.testing.assert_allclose(combined(np.concatenate(texts), counts, window), expected)
    network = ByToken(1, window).requires_grad_(False)
    network.load_state_dict({"0.weight": torch.tensor([[0.0], [1]]), "0.bias": torch.zeros(2)})
    tensors = [torch.tensor(each)[:, None].float() for each in texts]
    padded = torch.nn.utils.rnn.pad_sequence(tensors, True, torch.nan)
    np.testing.assert_allclose(network(padded).diff()[:, 0], expected, atol=1e-5)


def test_platts_line_is_that_of_scikit_learn():
    from sklearn.calibration import _sigmoid_calibration

    labels = np.arange(50) % 2
    for gap in 1, 50:
        scores = np.random.default_rng(0).normal(size=50) + gap * labels
        theirs = np.negative(_sigmoid_calibration(scores, labels))
        np.testing.assert_allclose(platt(scores, labels), theirs, rtol=1e-3)
    assert platt(-scores, labels).slope > 0


def test_every_token_trains_with_its_texts_label(decoder):
    texts, labels = labelled()
    probe = probing.scan(texts, labels, model=decoder[0], tokens="all", C=0.01, **QUICK).best.probe
    rows = [states(decoder, text)[1:] for text in texts]
    assert_is_logistic_on(probe, torch.cat(rows).double(), np.repeat(labels, [*map(len, rows)]))


@pytest.mark.parametrize("form", ["marks", "offsets", "chats"])
def test_of_a_text_with_passages_only_those_train(decoder, form):
    texts, labels = labelled()
    marked, tokens = [text.replace(PASSAGE, f"<odd> {PASSAGE}</odd>") for text in texts], "all"
    inputs, spans = (
        [text.replace("<odd> ", " <odd>").replace("  ", " ") for text in marked],
        "<odd>",
    )
    if form == "offsets":
        inputs, spans = texts, [[m.span() for m in re.finditer(PASSAGE, text)] for text in texts]
    if form == "chats":
        inputs, tokens = [chat("z z", text) for text in marked], "reply"
    options = {"tokens": tokens, "spans": spans, "C": 0.01}
    result = probing.scan(inputs, labels, model=decoder[0], **options, **QUICK)
    rows, skipped = [], 0 if form == "chats" else 1
    for text, label in zip(texts, labels, strict=True):
        prompt = "[CLS]u z z[SEP][CLS]a " if form == "chats" else ""
        own = states(decoder, prompt + text)[-len(text.split()) :]
        rows.append(own[[word == "z" for word in text.split()]] if label else own[skipped:])
    assert_is_logistic_on(
        result.best.probe, torch.cat(rows).double(), np.repeat(labels, [*map(len, rows)])
    )
    assert not result.predictions.text.str.contains("<odd>").any()


def test_a_short_passage_in_a_long_text_is_found_by_a_window(result, monitor):
    assert result.decodable and result.best.test["acc"].value > 0.9
    assert result.best.probe.recipe.probe.windows[0] in (1, 4)
    assert "for the mean" in str(result)
    texts = planted(letters(30, 3, 20, 24), 3)
    found = monitor.check(pd.Series(texts, range(100, 130)))
    assert found.flag.mean() > 0.9 and found.flag.tolist() == monitor.flag(texts).tolist()
    late = found.first_alarm + 1 - [text.split().index("z") for text in texts]
    assert late.between(0, 5).sum() >= 25  # by chance, a quarter of them
    np.testing.assert_allclose(found.score, monitor.scores(texts), atol=1e-4)


def test_texts_that_differ_in_nothing_are_not_called_decodable(decoder):
    texts, options = letters(60, 0), QUICK | {"C": 0.01}
    labels = (np.random.default_rng(seed).permutation(60) % 2 for seed in range(8))
    found = [probing.scan(texts, own, model=decoder[0], tokens="all", **options) for own in labels]
    assert sum(each.decodable for each in found) <= 1
    assert np.mean([each.best.test["information"].value for each in found]) < 0.01


@pytest.mark.parametrize(
    "options",
    [
        {"probe": "means"},
        {"splits": ["train"] * 44 + ["test"] * 16, "folds": None},
        {"steering_controls": 19},
    ],
    ids=lambda options: next(iter(options)),
)
def test_the_rest_of_a_scan_works_on_tokens(decoder, options, tmp_path):
    given = (
        QUICK
        | {"tokens": "all", "also_test": {"new": labelled(40, 5)}, "cache": tmp_path}
        | options
    )
    result = probing.scan(*labelled(), model=decoder[0], **given)
    assert result.transfer.auroc_low[0] > 0.5
    assert abs(result.baselines.set_index("baseline").auroc["shuffled labels"] - 0.5) < 0.25
    again = probing.scan(*labelled(), model=decoder[0], **given)
    assert str(again) == str(result)
    monitors = [each.best.probe.monitor(letters(99, 1)) for each in (result, again)]
    assert monitors[0].recall == monitors[1].recall


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokens": "all", "labels": ["a", "b"] * 30}, "name it: positive="),
        ({"tokens": "all", "labels": [0, 1, 2] * 20}, "needs two classes"),
        ({"tokens": "all", "probe": "mlp"}, "logistic or means"),
        ({"tokens": "all", "pooling": "mean"}, "leave out pooling"),
        ({"tokens": "all", "beyond": {"x": np.arange(60.0)}}, "leave out tokens="),
        ({"tokens": "reply"}, "needs a message with the role"),
        ({"combine": "max"}, "add tokens="),
        ({"tokens": "all", "spans": [[(0, 3), (2, 5)]] * 60}, "overlap"),
        ({"tokens": "all", "spans": "<x>", "inputs": ["a <x> b"] * 60}, "needs its </x>"),
    ],
)
def test_refusals(decoder, options, message):
    given = dict(zip(("inputs", "labels"), labelled(), strict=True)) | options
    with pytest.raises(ValueError, match=message):
        probing.scan(**given, model=decoder[0], **QUICK)


@pytest.mark.parametrize(
    "options", [{"pooling": "last"}, {"pooling": "mean"}, {"tokens": "all"}], ids=str
)
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_loaded_model_and_its_states_give_the_same_predictions(decoder, options, side):
    folder, model, tokenizer = decoder
    probe = probing.scan(*labelled(), model=folder, C=0.1, **options, **QUICK).best.probe
    texts = labelled(4, 7)[0]
    expected = probe.predict_proba(texts)
    np.testing.assert_allclose(probe.predict_proba(texts, model=model), expected, atol=1e-5)
    start = "[CLS]" if options.get("pooling") == "mean" else ""
    inputs = tokenizer(
        [start + t for t in texts], padding=True, padding_side=side, return_tensors="pt"
    )
    hidden = model(**inputs, output_hidden_states=True).hidden_states[1]
    found = probe.predict_proba(hidden, mask=inputs.attention_mask)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert probe.predict(chat("a b", "z z z")) == probe.predict([chat("a b", "z z z")])


def test_a_probe_of_own_vectors_predicts_each_token():
    vectors = np.random.default_rng(0).normal(size=(60, 5))
    probe = probing.scan(vectors, np.where(vectors[:, 0] > 0, "up", "down"), shuffles=19).best.probe
    assert (probe.predict(vectors.reshape(6, 10, 5)) == probe.predict(vectors).reshape(6, 10)).all()
    assert probe.predict_proba(vectors.reshape(6, 10, 5)).shape == (6, 10, 2)


def test_rates_by_length_and_texts_that_are_far_longer(monitor, caplog):
    rates = monitor.rates.query("data == 'your benign texts'")
    lengths = np.array([len(text.split()) - 1 for text in letters(120, 1)])
    for band in rates.dropna().itertuples():
        assert band.texts == ((band.shortest <= lengths) & (lengths <= band.longest)).sum()
    assert len(rates) == 4 and not caplog.text
    monitor.flag(letters(1, 0, 60, 60))
    assert "over twice as long" in caplog.text


def test_texts_are_shown_as_text_and_are_not_saved(monitor, tmp_path):
    text = "a b < b > z z z c"
    html = monitor.show(text)._repr_html_()
    assert html.count("<span") == 8 and html.count('role="mark"') == 1 and "&lt;" in html
    shown = str(monitor.show(text)).splitlines()[1].split()
    assert shown[monitor.check(text).first_alarm[0] + 1].endswith("<<ALARM>>")
    assert " ".join(shown).replace("<<ALARM>>", "") == text
    page = monitor.report(tmp_path / "page.html", [text]).read_text()
    assert "new, positive" in page and "text 0: flagged" in page
    assert "new, positive" not in monitor.save(tmp_path / "m.safetensors").read_text(
        errors="replace"
    )


@pytest.mark.slow
def test_a_new_process_gives_the_same_flags(monitor, tmp_path):
    texts, path = labelled(40, 9)[0], monitor.save(tmp_path / "monitor.safetensors")
    code = f"import probing; print(probing.load_probe({str(path)!r}).flag({texts!r}).tolist())"
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert printed.stdout.strip() == str(monitor.flag(texts).tolist())
    assert "True" in printed.stdout and "False" in printed.stdout


def test_the_command_makes_a_monitor(decoder, tmp_path, capsys):
    texts, labels = labelled(passage=f"<odd>{PASSAGE}</odd>")
    pd.DataFrame({"text": texts, "label": labels}).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "benign.txt").write_text("\n".join(letters(50, 1)))
    command = [
        *(tmp_path / "rows.csv", "--model", decoder[0], "--layers", 1, "--tokens", "all"),
        *("--spans", "<odd>", "--combine", "max", 3, "--benign", tmp_path / "benign.txt"),
        *("--out", tmp_path / "out", "--cache", tmp_path / "cache"),
    ]
    with pytest.raises(SystemExit, match=r"benign\.txt: benign has 50 texts.* takes 99"):
        main([*map(str, command)])
    assert not (tmp_path / "cache").exists()
    main([*map(str, command), "--false-alarms", "0.05"])
    assert "At most 5% of new texts" in capsys.readouterr().out
    monitor = probing.load_probe(tmp_path / "out/monitor/monitor.safetensors")
    new, truth = labelled(100, 4)
    assert np.mean(monitor.flag(new) == truth) > 0.9
