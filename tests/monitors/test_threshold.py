"""The guarantee and the recall, in worlds of vectors whose truth is known."""

import numpy as np
import pytest
from scipy import stats

import probing
from probing.core.conformal import allowed_alarms, fewest_scores, threshold_of
from probing.findings.monitors import flagged_share

WIDTH = 8
QUICK = {"shuffles": 19, "steering_controls": 0, "groups": False}


def draw(count, seed, positive=0.0, shift=0.0, scale=1.0):
    vectors = np.random.default_rng(seed).normal(0, scale, (count, WIDTH))
    vectors[:, 0] += 3 * np.asarray(positive) + shift
    return vectors


def scanned(seed=0, rows=400, **options):
    labels = np.arange(rows) % 2
    return probing.scan(draw(rows, seed, labels), labels, **QUICK | options)


@pytest.fixture(scope="module")
def probe():
    return scanned().best.probe


@pytest.mark.parametrize("rate", [0.01, 0.05, 0.1, 0.3])
@pytest.mark.parametrize("confidence", [None, 0.95])
def test_the_order_statistic_is_the_lowest_that_keeps_the_guarantee(rate, confidence):
    def holds(count, allowed):
        own = stats.beta(allowed + 1, count - allowed)
        return own.mean() <= rate + 1e-12 and own.cdf(rate) >= (confidence or 0)

    fewest = fewest_scores(rate, confidence)
    assert holds(fewest, 0) and not holds(fewest - 1, 0)
    for count in fewest, fewest + 1, 777, 1999:
        allowed = allowed_alarms(count, rate, confidence)
        assert holds(count, allowed) and not holds(count, allowed + 1)


def test_the_rate_holds_for_groups_whose_rows_are_alike():
    generator, groups, rates = np.random.default_rng(0), np.repeat(np.arange(19), 10), []
    for _ in range(2000):
        scores = generator.normal(size=19)[groups] + generator.normal(0, 0.05, 190)
        units = groups, np.arange(190)
        rates.append([stats.norm.sf(threshold_of(scores, [each], 0.05, None)) for each in units])
    by_group, by_row = np.mean(rates, 0)
    assert by_group <= 0.05 < by_row


def test_the_threshold_is_that_of_a_plain_sort(probe):
    benign = draw(499, 1)
    monitor, scores = probe.monitor(benign), benign @ probe.direction + probe.bias
    assert monitor.threshold == pytest.approx(np.sort(scores)[-5], abs=1e-3)
    assert monitor.flag(benign).sum() == 4 and monitor.warnings == []
    assert "lie far" not in str(monitor) and "but it also flags" not in str(monitor)
    assert probe.monitor(benign, confidence=0.95).flag(benign).sum() == 1
    assert probe.monitor(benign, 0.01, groups=np.arange(499) // 5).flag(benign).sum() == 0


@pytest.mark.parametrize(
    ("benign", "options", "message"),
    [
        (draw(98, 1), {}, "98 texts, and a false-alarm rate of 0.01 takes 99"),
        (draw(200, 1), {"confidence": 0.95}, "confidence of 0.95 takes 299"),
        (draw(200, 1), {"groups": np.arange(200) // 4}, "50 groups"),
        (np.tile(draw(20, 1), (10, 1)), {}, "without copies, benign has 20 texts"),
        (draw(400, 0, np.arange(400) % 2)[::2], {}, "without the 200 that the probe was trained"),
        (draw(200, 1), {"false_alarms": 1}, "false_alarms"),
        (draw(200, 1), {"groups": [1, 2]}, "its groups has 2"),
        (draw(200, 1), {"also_test": {"x": (draw(3, 2), [0, 1, 2])}}, "the label 2 at row 2"),
    ],
)
def test_what_cannot_give_the_guarantee_is_refused(probe, benign, options, message):
    with pytest.raises(ValueError, match=message):
        probe.monitor(benign, **options)


def test_a_monitor_must_know_what_to_flag():
    labels = np.array(["lie", "truth"])[np.arange(60) % 2]
    vectors = draw(60, 0, labels == "lie")
    with pytest.raises(ValueError, match="Scan with positive="):
        probing.scan(vectors, labels, **QUICK).best.probe.monitor(draw(99, 1))
    monitor = probing.scan(vectors, labels, positive="lie", **QUICK).best.probe.monitor(draw(99, 1))
    assert monitor.flag(draw(2, 2, [0, 3])).tolist() == [False, True]


def test_training_rows_among_the_benign_do_not_lower_the_threshold(probe):
    fresh, trained_on = draw(150, 1, shift=1), draw(400, 0, np.arange(400) % 2)[::2]
    mixed = probe.monitor(np.vstack([trained_on, fresh]))
    assert mixed.threshold == pytest.approx(probe.monitor(fresh).threshold)
    assert "200 texts that the probe was trained" in mixed.warnings[0]


def test_rounding_does_not_flag_a_score_that_many_texts_share():
    scores = np.append(np.full(150, 2.0), np.zeros(50))
    assert threshold_of(scores, [np.arange(200)], 0.01, None) > 2.0 + 1e-5


@pytest.mark.parametrize(
    ("options", "said", "recall"),
    [
        ({"shift": 2.5}, "They score higher", (0, 0.15)),
        ({"shift": -4}, "but it also flags", (0.99, 1)),
        (
            {"scale": np.append(1, np.full(WIDTH - 1, 2))},
            "of their vectors lie further",
            (0.3, 0.9),
        ),
    ],
)
def test_benign_texts_of_another_kind_are_pointed_out(probe, options, said, recall):
    monitor = probe.monitor(draw(500, 1, **options))
    assert said in str(monitor) and "lie far from the probe's own" in str(monitor)
    assert recall[0] <= monitor.recall.value <= recall[1]


def test_other_data_sets_get_their_own_rates(probe):
    labels = np.arange(200) % 2
    sets = {
        "same": draw(1000, 2),
        "drifted": draw(300, 3, shift=2),
        "new": (draw(200, 4, labels), labels),
    }
    monitor = probe.monitor(draw(500, 1), also_test=sets)
    rates = monitor.rates.set_index(["data", "measure"]).rate
    assert rates["drifted", "false alarms"] == monitor.flag(sets["drifted"]).mean()
    assert rates["new", "recall"] == monitor.flag(sets["new"][0])[1::2].mean()
    broken = [line for line in str(monitor).splitlines() if "does not carry over" in line]
    assert [line.split(",")[0] for line in broken] == ["On drifted"]


def test_with_a_test_split_the_recall_is_of_the_kept_probe():
    labels, splits = np.arange(400) % 2, ["train"] * 250 + ["test"] * 150
    monitor = scanned(splits=splits).best.probe.monitor(draw(300, 1))
    assert monitor.recall.value == monitor.flag(draw(400, 0, labels)[251::2]).mean()


def test_without_held_out_rows_the_recall_is_unknown():
    labels = np.arange(100) % 2
    monitor = (
        probing.ProbeClassifier().fit(draw(100, 0, labels), labels).probe_.monitor(draw(99, 1))
    )
    assert monitor.recall is None and "The recall is unknown" in str(monitor)


def test_a_probe_of_noise_is_said_to_be_one():
    probe = probing.scan(draw(200, 5), np.arange(200) % 2, groups=False).best.probe
    monitor = probe.monitor(draw(300, 1))
    assert "no better than chance" in monitor.warnings[0] and monitor.recall.low < 0.02


@pytest.mark.parametrize("confounded", [True, False])
def test_a_monitor_repeats_what_may_explain_its_probe(confounded, tmp_path):
    labels, random = np.arange(400) % 2, np.random.default_rng(3)
    formality = random.normal(3 * labels * confounded)
    vectors = draw(400, 0, formality if confounded else labels)
    found = probing.scan(vectors, labels, beyond={"formality": formality}, groups=False)
    probe = probing.load_probe(found.best.probe.save(tmp_path / "probe.safetensors"))
    monitor = probing.load_probe(probe.monitor(draw(200, 1)).save(tmp_path / "monitor.safetensors"))
    for result in found, monitor:
        assert ("formality alone may explain" in str(result)) == confounded


def test_intervals_are_exact_for_independent_texts_and_wider_for_groups():
    flags, alone = np.arange(200) < 30, np.zeros(200, int)
    exact = stats.binomtest(30, 200).proportion_ci()
    found = flagged_share(flags, np.arange(200), alone)
    assert (found.low, found.high) == pytest.approx(exact, abs=1e-3)
    in_tens = flagged_share(flags, np.arange(200) // 10, alone)
    assert (in_tens.low, in_tens.high) == pytest.approx(
        stats.binomtest(3, 20).proportion_ci(), abs=0.01
    )


def test_a_benign_set_in_a_scan_gives_a_false_alarm_rate():
    news, lies = draw(300, 1, shift=1), draw(50, 2, 1)
    result = scanned(also_test={"news": (news, [0] * 300), "lies": (lies, [1] * 50)})
    assert result.transfer.verdict.tolist() == ["only negatives", "only positives"]
    rate = result.best.probe.predict(news).mean()
    assert result.transfer.false_alarms[0] == pytest.approx(rate)
    assert f"the false-alarm rate is {rate:.3f}" in str(result) and "unclear" not in str(result)


def test_a_saved_probe_makes_the_same_monitor_and_its_report_opens(probe, tmp_path):
    benign = draw(200, 1)
    monitor = probe.monitor(benign)
    again = probing.load_probe(probe.save(tmp_path / "probe.safetensors")).monitor(benign)
    assert (again.threshold, again.recall) == (monitor.threshold, monitor.recall)
    assert str(probing.load_results(monitor.report(tmp_path / "report").parent)) == str(monitor)
    damaged = bytearray(monitor.save(path := tmp_path / "monitor.safetensors").read_bytes())
    damaged[damaged.index(b"threshold") + 16] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match="damaged"):
        probing.load_probe(path)


def test_layers_that_folds_chose_are_read_from_a_dict():
    labels = np.arange(200) % 2
    layers = {layer: draw(200, layer, labels * 0.6) for layer in range(1, 7)}
    result = probing.scan(layers, labels, **QUICK)
    benign = {layer: draw(200, 10 + layer) for layer in layers}
    whole, alone = map(result.best.probe.monitor, (benign, benign[result.best.layer]))
    assert whole.threshold == alone.threshold
    held_out = [each.rates.query("measure == 'recall'").texts.sum() for each in (whole, alone)]
    assert held_out[0] == 100 > held_out[1]


@pytest.mark.slow
@pytest.mark.parametrize("spread", [1, 3], ids=["like the negatives", "of another kind"])
def test_the_recall_interval_covers_that_of_the_kept_probe(spread):
    covered, scale = 0, np.append(1, np.full(WIDTH - 1, spread))
    for seed in range(100):
        monitor = scanned(seed, 200).best.probe.monitor(draw(300, 1000 + seed, scale=scale), 0.05)
        true = monitor.flag(draw(20_000, 2000, 1)).mean()
        covered += monitor.recall.low <= true <= monitor.recall.high
    print(covered)
    assert stats.binomtest(covered, 100, 0.95, "less").pvalue > 0.01


def test_the_rate_holds_where_a_common_text_was_also_trained_on(probe):
    negatives = draw(400, 0, np.arange(400) % 2)[::2]
    common = negatives[probe.predict_proba(negatives)[:, 1].argmax()]

    def traffic(count, seed):
        return np.vstack([draw(4 * count, seed), np.tile(common, (count, 1))])

    monitor = probe.monitor(traffic(200, 1), 0.05)
    assert monitor.flag(traffic(2000, 2)).mean() <= 0.05
    assert "holds with and without them" in monitor.warnings[0]


def test_a_guarantee_for_groups_is_checked_on_groups(probe):
    long, groups = draw(4000, 2), np.arange(4000) // 40
    other = {"long": probing.DataSet(long, None, groups)}
    monitor = probe.monitor(draw(800, 1), 0.125, groups=np.arange(800) // 2, also_test=other)
    (rate,) = monitor.rates.query("data == 'long' and shortest.isna()").itertuples()
    assert rate.rate == monitor.flag(long).reshape(100, 40).any(1).mean() > 0.5
    assert (rate.measure, rate.texts) == ("false alarms by group", 100)
    assert "of the groups, so the guarantee does not carry over" in str(monitor)
    assert str(monitor).startswith("At most 12.5% of new groups")


def test_a_fold_of_one_text_does_not_blow_up_an_interval():
    folds, flags = np.repeat(np.arange(5), [1, 9, 9, 9, 9]), np.arange(37) == 0
    assert flagged_share(flags, np.arange(37), folds).high < 0.35
