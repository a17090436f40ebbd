"""Pairs of vectors whose truth is known, and the sentences about a model's own answer."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

import probing
from probing.cli import predict, scan
from probing.core.contrasts import credits
from probing.corpus.pairs import by_correct, giveaway
from tests.monitors.worlds import labelled, letters, tiny_decoder

QUICK = {"shuffles": 99, "steering_controls": 0}
SMALL = QUICK | {"layers": 1, "C": 0.1, "folds": 3, "pooling": "mean"}


def pairs(count, seed, effect=0.5, width=10):
    """What a pair's two texts share is far larger than what tells them apart."""
    generator = np.random.default_rng(seed)
    shared, (good, bad) = (
        generator.normal(0, 30, (count, width)),
        generator.normal(size=(2, count, width)),
    )
    good[:, 0] += effect
    return shared + good, shared + bad


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return tiny_decoder("llama", tmp_path_factory.mktemp("decoder"))


def test_the_probe_is_logistic_regression_on_the_differences():
    good, bad = pairs(200, 0, 1.5)
    result = probing.scan_pairs(good, bad, C=0.1, **QUICK)
    halves = np.vstack([good - bad, bad - good]) / 2
    theirs = LogisticRegression(C=0.1, tol=1e-8).fit(halves / halves.std(0), np.repeat([1, 0], 200))
    probe = result.best.probe
    np.testing.assert_allclose(probe.direction, theirs.coef_[0] / halves.std(0), atol=1e-3)
    expected = theirs.predict_proba(halves[:200] / halves.std(0))[:, ::-1]
    np.testing.assert_allclose(probe.compare(good, bad), expected, atol=1e-3)
    found = result.best.test["pair_acc"]
    assert found.low < stats.norm.cdf(1.5 / 2**0.5) < found.high and result.decodable
    assert found.value == pytest.approx(result.predictions.probe_right.mean())
    assert {*result.best.test} == {"pair_acc", "information", "loss"} and result.warnings == []
    for call in probe.predict, probe.predict_proba, probe.monitor:
        with pytest.raises(ValueError, match="says nothing of one text alone"):
            call(good)


def test_ties_are_shared_out():
    scores, items = np.array([2, 1, 1, 1, 0, 3, 5, 5, 5.0]), np.array([0, 0, 1, 1, 2, 2, 3, 3, 3])
    labels = np.array([1, 0, 1, 0, 1, 0, 1, 0, 0])
    assert credits(scores, labels, items)[labels == 1].tolist() == [1, 0.5, 0, 1 / 3]
    good, bad = pairs(60, 0, 20)
    bad[30:] = good[30:] * (1 + 1e-7)  # the same but for rounding
    assert probing.scan_pairs(good, bad, **QUICK).best.test["pair_acc"].value == 0.75


@pytest.mark.parametrize("draws", [20, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("groups", [None, np.arange(60) // 15], ids=["pairs", "four groups"])
def test_swapping_good_and_bad_at_random_gives_few_findings(draws, groups):
    (good, bad), found = pairs(60, 0, 3), 0
    for seed in range(draws):
        swap = np.random.default_rng(seed).random((60, 1)) < 0.5
        swapped = np.where(swap, bad, good), np.where(swap, good, bad)
        found += probing.scan_pairs(
            *swapped, groups=groups, C=0.1, folds=3, seed=seed, **QUICK
        ).decodable
    print(found)
    assert stats.binomtest(found, draws, 0.05, "greater").pvalue > 0.01


def test_copies_of_a_pair_stay_together_whichever_way_round():
    good, bad = pairs(40, 1, 0, 100)
    result = probing.scan_pairs(np.tile(good, (3, 1)), np.tile(bad, (3, 1)), **QUICK)
    assert not result.decodable and "120 rows are copies" in result.warnings[0]
    assert (result.predictions.fold.groupby(np.arange(120) % 40).nunique() == 1).all()


def test_a_suite_corrects_its_p_values_and_reopens(tmp_path):
    effects = {"strong": 2, "none": 0, "weak": 0.8}
    parts = [pairs(80, seed, effect) for seed, effect in enumerate(effects.values())]
    good, bad = ({n: np.vstack(own) * (n + 1) for n in (1, 2)} for own in zip(*parts, strict=True))
    names = pd.Series(np.repeat([*effects], 80), range(1000, 1240))
    suite = probing.scan_pairs(good, bad, paradigm=names, shuffles=999)
    for at, name in enumerate(effects):
        rows = slice(80 * at, 80 * at + 80)
        alone = probing.scan_pairs(*({n: own[n][rows] for n in own} for own in (good, bad)))
        assert suite[name].p_value == pytest.approx(min(1, 3 * alone.p_value))
        assert suite[name].predictions.index[0] == 1000 + 80 * at
    assert suite.table.verdict[0] == "decodable" != suite.table.verdict[1]
    assert f"in {sum(each.decodable for each in suite.values())} of the 3 paradigms" in str(suite)
    assert [label.get_text() for label in suite.plot().axes[0].get_yticklabels()] == sorted(effects)
    again = probing.load_results(suite.report(tmp_path).parent)
    assert str(again) == str(suite) and again.table.equals(suite.table)


def test_a_large_suite_gets_enough_shuffles_for_a_finding():
    good, bad = pairs(6 * 20, 0, 10)
    suite = probing.scan_pairs(good, bad, paradigm=np.arange(120) // 20, C=1, **QUICK)
    assert (suite.table.verdict == "decodable").all()


def test_a_suite_corrects_its_transfer_too_and_a_large_one_can_still_find_it():
    good, bad = pairs(6 * 60, 0, 3, width=30)
    given = {"also_test": {"same": pairs(100, 1, 3, width=30)}, "C": 1, **QUICK}
    suite = probing.scan_pairs(good, bad, paradigm=np.arange(360) // 60, **given)
    alone = probing.scan_pairs(good[:60], bad[:60], **given)
    assert alone.transfer.p_value[0] == pytest.approx(1 / 100)  # it beats all 99 shuffled probes
    assert suite["0"].transfer.p_value[0] == pytest.approx(6 / 120)
    assert suite["0"].transfer.verdict[0] == "holds"


def test_transfer_to_other_pairs():
    same, other = pairs(100, 1, 2), pairs(100, 2, 0)
    sets = {"same": same, "reversed": same[::-1], "other": other}
    result = probing.scan_pairs(*pairs(150, 0, 2), also_test=sets, **QUICK)
    assert result.transfer.verdict.tolist() == ["holds", "inverts", "fails"]
    chances = result.best.probe.compare(*same)[:, 0]
    assert result.transfer.pair_acc[0] == pytest.approx(np.mean(chances > 0.5))
    assert result.transfer_predictions["same"].probe_right.tolist() == (chances > 0.5).tolist()


def test_scores_by_a_column_equal_those_of_the_predictions():
    generator, kind = np.random.default_rng(0), pd.Series(["easy", "hard", None] * 100, name="kind")
    labels = generator.integers(2, size=300)
    vectors = generator.normal(size=(300, 5)) + np.outer(
        labels * np.where(kind == "easy", 5, 1), np.eye(5)[0]
    )
    result = probing.scan(vectors, labels, scores_by=kind, **QUICK)
    right = (
        (result.predictions.label == result.predictions.prediction)
        .groupby(kind.fillna("(none)"))
        .mean()
    )
    assert result.scores_by.set_index("value").acc.to_dict() == pytest.approx(right.to_dict())
    assert "By kind, accuracy runs from" in str(result) and "for easy." in str(result)
    with pytest.raises(ValueError, match="300 different values"):
        probing.scan(vectors, labels, scores_by=np.arange(300))


def test_the_correct_choice_by_number_letter_or_text():
    choices = [["x", "y", "z"]] * 4
    assert by_correct(choices, [2, "B", "(a)", "y"])[0] == ["z", "y", "x", "y"]
    for key, message in (3, "is none of its"), ("w", "is none of its"), (None, "is none of its"):
        with pytest.raises(ValueError, match=message):
            by_correct(choices[:1], [key])
    with pytest.raises(ValueError, match="could be either of two"):
        by_correct([["1", "0"]], ["1"])


def test_a_word_gives_pairs_away_only_if_it_keeps_to_one_side():
    texts = ["he has ever gone", "he has gone", "she is", "she are", "they are", "they is"]
    items = np.repeat(np.arange(3), 2)
    assert giveaway(texts, np.array([0, 1, 1, 0, 1, 0]), items) == ("ever", 0, 1 / 3)


def test_multiple_choice(decoder):
    prompts, wrong = letters(45, 0), [[*"abc"][: 2 + at % 2] for at in range(45)]
    choices = [[*own[: at % 3], "z", *own[at % 3 :]] for at, own in enumerate(wrong)]
    result = probing.scan_pairs(
        choices,
        correct=np.arange(45) % 3,
        prompt=prompts,
        model=decoder[0],
        **SMALL | {"pooling": "last"},
    )
    scores = result.baselines.set_index("baseline").pair_acc
    assert result.decodable and result.best.test["pair_acc"].value > 0.9
    assert scores["prior"] == pytest.approx((23 / 3 + 22 / 4) / 45)
    assert "“z” marks the good text in 100%" in str(result)
    assert result.best.probe.compare(["a"], ["z"], ["b"], prompt="a b c").argmax() == 1


def test_length_is_named_only_where_it_explains_the_models_preference(decoder):
    texts = letters(60, 0)
    longer = probing.scan_pairs(
        texts[:30], [f"{t} a b" for t in texts[:30]], model=decoder[0], **SMALL
    )
    assert "in 100.0%" in str(longer) and "Length may explain the model's" in str(longer)
    _, model, tokenizer = decoder

    def log_p(text):
        ids = tokenizer(f"[CLS] {text}", return_tensors="pt").input_ids
        return -float(model(ids, labels=ids).loss)

    ranked = [
        sorted(own, key=log_p)
        for own in zip(letters(150, 1, 5, 5), letters(150, 2, 5, 5), strict=True)
    ]
    bad, good = zip(*ranked, strict=True)
    liked = probing.scan_pairs(good, bad, model=decoder[0], **SMALL)
    assert "in 100.0%" in str(liked) and "pair accuracy is lower by" in str(liked)
    assert "Length may" not in str(liked) and "One word" not in str(liked)
    assert "are not shown to add information" in str(liked)
    assert "which is below chance" in str(probing.scan_pairs(bad, good, model=decoder[0], **SMALL))


def test_vectors_add_to_an_answer_that_knows_nothing(decoder):
    options = SMALL | {"layers": [1, 2], "answers": {0: "n", 1: "y"}, "groups": False}
    result = probing.scan(*labelled(80), model=decoder[0], **options)
    assert result.beyond.adds.tolist() == [True] and "Beyond the model's answer" in str(result)
    assert {"the model's answer", "the model's calibrated answer"} <= {*result.baselines.baseline}
    assert {"model_answer", "calibrated_answer", "prediction"} <= {*result.predictions}
    assert any("model's answer" in text.get_text() for text in result.plot().legends[0].texts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bad": letters(19, 1)}, "bad has 19 rows, but there are 20"),
        ({"bad": [""] * 20}, "row 0: it needs a good text and a bad one"),
        ({"good": letters(9, 0), "bad": letters(9, 1)}, "9 pairs, and 15 are needed"),
        ({"bad": None}, "give good and bad"),
        ({"paradigm": [0] * 16 + [1] * 4}, "1: there are 4 pairs"),
        ({"model": None}, "name a model"),
        ({"probe": "mlp"}, "probe"),
    ],
)
def test_refusals(decoder, options, message):
    given = {"good": letters(20, 0), "bad": letters(20, 1), "model": decoder[0]} | options
    with pytest.raises(ValueError, match=message):
        probing.scan_pairs(**given)


def test_the_commands(decoder, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "suite").mkdir()
    (folder / "SOURCE.txt").write_text("no table")
    rows = {
        name: [
            {"g": f"{t} {end}", "b": f"{t} x", "uid": name, "n": at % 2}
            for at, t in enumerate(letters(24, seed))
        ]
        for seed, (name, end) in enumerate({"first": "y", "second": "z"}.items())
    }
    for name, own in rows.items():
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, own)))
    pd.DataFrame(rows["first"] + rows["second"]).to_csv("all.csv", sep=";", index=False)
    common = [
        "--pair",
        "g",
        "b",
        "--model",
        decoder[0],
        "--layers",
        "1",
        "--C",
        "1",
        "--scores-by",
        "n",
    ]
    scan.main(["suite", *common, "--out", "one"])
    scan.main(["all.csv", "--paradigm", "uid", *common, "--out", "other"])
    one, other = map(probing.load_results, ("one", "other"))
    assert one.table.equals(other.table) and one.table.name.tolist() == ["first", "second"]
    assert len(one["first"].scores_by) == 2 and "in all 2 paradigms" in capsys.readouterr().out
    predict.main(
        ["one/1_first/probe.safetensors", "suite/first.jsonl", "--pair", "b", "g", "--out", "p.csv"]
    )
    assert {*pd.read_csv("p.csv").prediction} == {"g"}
    for flags, message in (
        (["all.csv", *common, "--label", "n"], "--label does not go with --pair"),
        (["suite", "--model", "x"], "needs --pair GOOD BAD"),
        (
            ["all.csv", "--pair", "g", "b", "--correct", "uid", "--model", "x"],
            "line 2: the correct",
        ),
    ):
        with pytest.raises(SystemExit, match=message):
            scan.main(flags)


def noise_that_shares_texts(generator):
    return generator.normal(size=(60, 256)).repeat(3, 0), generator.normal(size=(180, 256))


def noise_in_runs(generator):
    shared = generator.normal(size=(2, 30, 128)).repeat(8, 1)
    return shared + generator.normal(size=shared.shape)


@pytest.mark.parametrize("world", [noise_that_shares_texts, noise_in_runs])
def test_related_pairs_are_kept_together_unasked(world):
    found = []
    for seed in range(5):
        good, bad = world(np.random.default_rng(seed))
        found.append(probing.scan_pairs(good, bad, C=0.1, **QUICK))
        assert "kept together" in " ".join(found[-1].warnings)
    assert sum(each.decodable for each in found) <= 1
    assert probing.scan_pairs(good, bad, C=0.1, groups=False, **QUICK).decodable
    assert probing.scan_pairs(good + 0.5, bad, C=0.1, **QUICK).decodable


def test_pairs_that_are_all_linked_are_refused():
    rows = np.random.default_rng(0).normal(size=(101, 16))
    with pytest.raises(ValueError, match="100 of the 100 pairs are linked by texts"):
        probing.scan_pairs(rows[:-1], rows[1:], **QUICK)


def test_chance_is_the_mean_over_questions_of_different_sizes(decoder):
    texts = iter(letters(300, 0))
    good, bad = [], []
    for size in [1, 4] * 20:
        good.append(next(texts))
        bad.append([next(texts) for _ in range(size)])
    result = probing.scan_pairs(good, bad, model=decoder[0], **SMALL)
    assert result._scanned.measured.chance == pytest.approx((1 / 2 + 1 / 5) / 2)
