"""Every entry point is a preset of one pipeline, so one table gets one answer from them all."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

import probing
from probing.cli.scan import main as scan_command
from probing.core.measures import MEASURES
from probing.engine import scanner

MODEL, LAYER = "distilbert/distilgpt2", 5
THINGS = pd.read_csv(files("probing.corpus") / "sample/things.csv")
THINGS = THINGS[THINGS.thing.isin(THINGS.thing.unique()[::2])].reset_index(drop=True)
HALVES = THINGS.kind.factorize()[0] % 2 + 1.5
COINS = np.random.default_rng(0).choice(["heads", "tails"], len(THINGS))
TABLE = [
    *("lang=custom", "lang.path=things.csv", "corpus=table", "corpus.text=statement"),
    *("corpus.group=thing", "target=column", "target.column=label", f"encoder.name={MODEL}"),
]


def write(labels):
    """Save the table with two missing labels, and with a split column that has no dev."""
    frame = THINGS.assign(
        label=labels, split=np.where(THINGS.thing.factorize()[0] % 3, "train", "test")
    )
    frame.loc[[3, 40], "label"] = None
    frame.to_csv("things.csv", index=False)
    return frame


def told(result):
    """Return what an answer rests on: its examples and splits, scores, verdict and warnings."""
    findings = result._findings
    best = findings.headline
    run = best.setting.any_result
    own = (each for name, each in best.estimates().items() if not MEASURES[name].control)
    scores = [end for each in own for end in vars(each).values()]
    examples = run.fit.data.objective, run.summary.train, run.summary.dev, run.summary.test
    exact = examples, run.test.words, run.dev.words, best.decodable, best.p_value, result.warnings
    return exact, scores


@pytest.mark.parametrize(
    ("labels", "objective", "probe", "decodable"),
    [
        (THINGS.kind, "classes", "logistic", True),
        pytest.param(HALVES, "numbers", "ridge", True, marks=pytest.mark.slow),
        pytest.param(COINS, "classes", "logistic", False, marks=pytest.mark.slow),
    ],
)
def test_one_table_gets_one_answer(run, labels, objective, probe, decodable):
    frame = write(labels)
    shared = {"groups": frame.thing, "splits": frame.split}
    texts = frame.statement, frame.label
    vectors = probing.activations(frame.statement, MODEL, -2)[-2]
    run(*TABLE, "corpus.split_column=split", f"probe={probe}", "task=probing", "encoder.layer=-2")
    ablation = probing.ablate(*texts, model=MODEL, layers=-2, draws=3, **shared)
    scan = probing.scan(*texts, model=MODEL, layers=-2, **shared)
    others = (
        probing.evaluate(vectors, frame.label, probe=probe, **shared),
        probing.load_results("outputs"),
    )

    exact, scores = told(scan)
    assert (scan.best.layer, scan.decodable, exact[0][0]) == (LAYER, decodable, objective)
    assert scan.warnings[0] == "Left out as unlabelled: 2 examples with no label."
    assert scan.predictions.index.tolist() == frame.dropna().query("split == 'test'").index.tolist()
    for other in others:
        assert told(other) == (exact, pytest.approx(scores, abs=1e-3))
    # An ablation may add warnings about its erasure, which only it has.
    (*same, warnings), own = told(ablation)
    assert (same, own) == (list(exact[:-1]), pytest.approx(scores, abs=1e-3))
    assert [line for line in warnings if "erasure" not in line] == scan.warnings
    assert ablation.layers.decodable.tolist() == [decodable]


def test_a_sweep_and_a_scan_give_one_verdict_on_transfer(run):
    living = THINGS.kind.isin(["animal", "fruit"])
    frame = write(living.map({True: "living", False: "made"}))
    tested = frame.dropna().query("split == 'test'")[["statement", "label", "thing"]]
    others = {
        "again": tested.assign(statement=tested.statement + " "),
        "swapped": tested.assign(label=tested.label.map({"living": "made", "made": "living"})),
        "reworded": tested.assign(statement=tested.statement + " Steel hammer, iron nail, engine."),
        "made": tested.query("label == 'made'"),
    }
    for name in "again", "reworded":
        labels = others[name].label.mask(np.arange(len(tested)) < 2, "unheard of")
        others[f"{name}_with_a_new_class"] = others[name].assign(label=labels)
    for name, table in others.items():
        table.to_csv(f"{name}.csv", index=False)
    given = *TABLE, "corpus.split_column=split", "probe=logistic", "task=probing"
    on = f"test_on=[things.csv,{','.join(f'{name}.csv' for name in others)}]"
    run(*given, "encoder.layer=1", "encoder.pooling=mean", on)
    sweep = probing.load_results("outputs")
    scan = probing.scan(
        frame.statement, frame.label, model=MODEL, layers=1, pooling="mean", groups=frame.thing,
        splits=frame.split, also_test={name: (t.statement, t.label) for name, t in others.items()},
    )  # fmt: skip
    verdicts = "holds", "inverts", "shifted", "only positives", "holds", "shifted"
    expected = dict(zip(others, verdicts, strict=True))
    for result in sweep, scan:
        rows = result.scores.query("trained_on != tested_on and measure == 'acc'")
        assert dict(zip(rows.tested_on, rows.verdict, strict=True)) == expected
        assert "he ranking holds, but the threshold has shifted" in str(result)


def test_a_cross_validated_sweep_is_a_scan(run, monkeypatch):
    frame = write(THINGS.kind)
    given = *TABLE, "probe=logistic", "probe.C=[0.01,1]", "folds=5"
    run("-m", *given, "encoder.layer=0,3", "save_probes=true")
    sweep = probing.load_results("outputs")
    scan = probing.scan(
        frame.statement, frame.label, model=MODEL, layers=[0, 3], groups=frame.thing, C=[0.01, 1]
    )
    exact, scores = told(scan)
    assert told(sweep) == (exact, pytest.approx(scores, abs=1e-3))
    assert (sweep.decodable, sweep.p_value) == (True, 0.001)
    assert set(str(scan).splitlines()[2:5]) <= set(str(sweep).splitlines())
    texts = ["A pear is a fruit.", "A saw is a bird."]
    theirs = sweep.recommended.model.predict_proba(texts)
    assert theirs == pytest.approx(scan.best.probe.predict_proba(texts), abs=1e-3)

    validated, validate = [], scanner.Scanner.probes
    monkeypatch.setattr(
        scanner.Scanner, "probes", lambda s, fit: validated.append(fit) or validate(s, fit)
    )
    run("-m", *given, "encoder.layer=0,3")
    assert not validated


def test_folds_divide_a_treebank_and_every_layer_can_be_asked_for(run, tiny):
    results = run(*tiny, "probe=means", "folds=3", "encoder.layer=all", "mistakes=3").values()
    layers = [r.fit.representation.layer for r in results if not r.procedure]
    assert sorted(layers) == [0, 1, 2]
    assert {r.summary.test.sentences for r in results} == {60}
    answer = probing.load_results("outputs")
    assert answer.decodable and "3-fold cross-validation over 60 sentences" in str(answer)
    assert len(*answer._findings.mistakes.values()) == 3


def test_one_trained_probe_serves_every_test_set(run, tiny, banks):
    given = *tiny, "task=probing", "seed=1"
    together = run("-m", *given, "test_on=en,fr,es")
    assert len(together) == 3 and len(banks) == 1
    for name in "en", "fr", "es":
        ((key, alone),) = run(*given, f"test_on={name}", root=name).items()
        assert together[key].test.loss == pytest.approx(alone.test.loss, abs=1e-5)
        assert together[key].curve == alone.curve


def test_confounds_the_positive_class_and_grouping_mean_the_same_in_every_command(run, tiny):
    model = next(each for each in tiny if each.startswith("encoder.name=")).partition("=")[2]
    frame = pd.concat([THINGS[:60]] * 2, ignore_index=True)
    frame["label"] = np.where(frame.label == frame.label[0], "deceptive", "honest")
    frame["size"] = frame.statement.str.len()
    frame.to_csv("things.csv", index=False)
    keys = [each for each in TABLE if not each.startswith(("corpus.group", "encoder.name"))]
    keys += [f"encoder.name={model}", "encoder.layer=1", "probe=logistic", "probe.C=1", "folds=3"]
    keys += ["beyond=[size,kind]", "positive=deceptive"]
    flags = ["things.csv", "--text", "statement", "--model", model, "--layers", "1", "--C", "1"]
    flags += ["--folds", "3", "--beyond", "size", "kind", "--positive", "deceptive"]

    for grouped in True, False:
        scan = probing.scan(
            frame.statement, frame.label, model=model, layers=1, C=1, folds=3, positive="deceptive",
            beyond={"size": frame["size"], "kind": frame.kind}, groups=None if grouped else False,
        )  # fmt: skip
        run(*keys, f"corpus.find_groups={grouped}", root=f"sweep {grouped}")
        scan_command([*flags, "--out", f"scan {grouped}", *([] if grouped else ["--no-grouping"])])
        exact, scores = told(scan)
        assert ("kept together" in str(scan)) == grouped
        assert scan.best.probe.classes == ("honest", "deceptive")
        for other in map(probing.load_results, (f"sweep {grouped}", f"scan {grouped}")):
            assert told(other) == (exact, pytest.approx(scores, abs=1e-3))
            assert "recall_at_1pct_fpr" in other._findings.headline.test
            pd.testing.assert_frame_equal(other.beyond, scan.beyond, atol=1e-3)
