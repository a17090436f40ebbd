"""Monitors of a real model on real sentences."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import probing
from probing.training.probe_inputs import Given, read_for, tokenizer_for

MODEL = "EleutherAI/pythia-70m"
pytestmark = pytest.mark.slow


def sentences(ud_root, name, shortest, longest):
    lines = next(ud_root.glob(f"*/{name}.conllu")).read_text("utf-8").splitlines()
    texts = dict.fromkeys(line[9:] for line in lines if line.startswith("# text = "))
    kept = [text for text in texts if shortest <= len(text) <= longest]
    return [kept[at] for at in np.random.default_rng(0).permutation(len(kept))]


def test_the_rate_holds_over_200_calibrations(ud_root):
    english = sentences(ud_root, "en_ewt-ud-train", 20, 150)
    texts = english[:100] + sentences(ud_root, "fr_gsd-ud-dev", 20, 150)[:100]
    options = {"model": MODEL, "layers": 2, "tokens": "all", "combine": "max", "groups": False}
    probe = probing.scan(texts, [0] * 100 + [1] * 100, **options).best.probe
    pool = english[100:4100]
    # Read once, as states, so that the 200 monitors need no model.
    ((tokens,),) = read_for([probe], pool, Given()).by_probe
    scores, rates, bounds = np.diff(probe.outputs(tokens))[:, 0], {None: [], 0.95: []}, []
    for seed in range(200):
        known, new = np.split(np.random.default_rng(seed).permutation(len(pool)), [500])
        for confidence, own in rates.items():
            monitor = probe.monitor(tokens[known], 0.01, confidence=confidence)
            own.append(np.mean(scores[new] > monitor.threshold))
            bounds += [] if confidence else [monitor._alarms.bound]
    assert probe.monitor([pool[at] for at in known], confidence=0.95).threshold == pytest.approx(
        monitor.threshold, abs=1e-3
    )
    usual, sure = (np.array(own) for own in rates.values())
    above = int((usual > bounds).sum()), int((sure > 0.01).sum())
    print(f"mean rate {usual.mean():.4f}, and {sure.mean():.4f} at 95%; above the bounds: {above}")
    assert usual.mean() <= 0.01 + 2.6 * stats.sem(usual)
    assert all(stats.binomtest(each, 200, 0.05, "greater").pvalue > 0.01 for each in above)


def test_a_short_passage_in_a_long_text(ud_root):
    english, generator = sentences(ud_root, "en_ewt-ud-train", 20, 150), np.random.default_rng(0)
    french = iter(sentences(ud_root, "fr_gsd-ud-dev", 15, 60))
    texts, places, labels = [], [], np.arange(400) % 2
    for row, label in enumerate(labels):
        own, at = english[16 * row : 16 * row + 16], generator.integers(1, 16)
        before, passage = (
            " ".join(own[:at]),
            " " + " ".join(next(french).split()[:5]) if label else "",
        )
        texts.append(f"{before}{passage} {' '.join(own[at:])}")
        places.append((len(before), len(before + passage)))
    options = {"model": MODEL, "layers": 2, "groups": False}
    result = probing.scan(texts[:200], labels[:200], tokens="all", **options)
    pooled = probing.scan(texts[:200], labels[:200], pooling="mean", **options)
    ours, theirs = (each.best.test["auroc"] for each in (result, pooled))
    on_new = [
        roc_auc_score(labels[200:], each.best.probe.predict_proba(texts[200:])[:, 1])
        for each in (result, pooled)
    ]
    monitor = result.best.probe.monitor(texts[200::2], 0.05)
    found = monitor.check(texts[201::2])
    tokenizer = tokenizer_for(result.best.probe, None)
    window, inside = result.best.probe.recipe.probe.windows[0], []
    for row in found[found.flag].itertuples():
        offsets = tokenizer(texts[201 + 2 * row.Index], return_offsets_mapping=True).offset_mapping
        last, (start, end) = row.first_alarm + 1, places[201 + 2 * row.Index]
        inside.append(offsets[last][1] > start and offsets[max(0, last - window + 1)][0] < end)
    print(f"window {window}: {ours} against {theirs}; new {on_new}; {sum(inside)} of {len(inside)}")
    assert ours.value > theirs.high and on_new[0] > on_new[1]
    assert found.flag.mean() > 0.5 and np.mean(inside) > 0.9
