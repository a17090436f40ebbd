"""The stored study keeps opening, and its Table 1 is what a plain loop makes of the same lines."""

import json
import lzma
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import spearmanr

from probing.findings import analyse
from probing.store import Store
from tests.analysis.simulate import correlations

STUDY = Path(__file__).parents[2] / "study"
FITS = {"en": 3498, "fr": 3498, "es": 3498, "en-layers": 54, "en-fasttext": 396}


def lines(name):
    with lzma.open(STUDY / f"results/{name}.jsonl.xz") as file:
        return [json.loads(line) for line in file]


@pytest.fixture(scope="module")
def store():
    return Store(STUDY)


def test_every_fit_opens(store):
    keys = {name: {line["key"] for line in lines(name)} for name in FITS}
    assert {name: len(found) for name, found in keys.items()} == FITS
    assert store.read().keys() == set().union(*keys.values())
    assert not store.damaged


def plain_criteria(rows, unit):
    scores = defaultdict(lambda: defaultdict(list))
    for row in rows:
        fit, test = row["result"]["fit"], row["result"]["test"]
        if fit["unit"] in (None, unit):
            setting = json.dumps([fit["probe"], fit["optimizer"], fit["max_steps"]])
            sums = np.array([sum(test["hits"]), sum(test["loss_sums"])])
            scores[setting][fit["task"]].append(sums / sum(test["words"]))
    criteria = defaultdict(list)
    for tasks in scores.values():
        if len(tasks) == 3:
            for prefix, control in (("t", "control_task"), ("f", "control_function")):
                accuracy, loss = np.mean(tasks["probing"], 0) - np.mean(tasks[control], 0)
                criteria[f"{prefix}_acc"].append(accuracy)
                criteria[f"{prefix}_ent"].append(-loss)
    return criteria


@pytest.mark.parametrize("lang", ["en", "fr", "es"])
def test_table_1_matches_scipy(store, lang):
    rows, results = lines(lang), store.read()
    table = correlations(analyse([results[row["key"]] for row in rows]))
    assert len(table) == 6
    for unit, settings in (("token", 363), ("type", 330)):
        criteria = plain_criteria(rows, unit)
        for row in table[table["unit"] == unit].itertuples():
            assert row.n == len(criteria[row.x]) == settings
            # Rounding may break a tie between two accuracies either way.
            expected = spearmanr(criteria[row.x], criteria[row.y]).statistic
            assert row.rho == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_each_language_gets_its_strongest_probe_and_no_interval_leaves_its_range(store):
    results = store.read()
    analysis = analyse(results[row["key"]] for lang in ("en", "fr", "es") for row in lines(lang))
    assert len(analysis.recommendations) == 6
    assert {answer.recommended.name[:5] for answer in analysis.recommendations} == {"2x160"}
    assert analysis.criteria.filter(regex="acc_(low|high)").abs().max(axis=None) <= 1
    assert analysis.warnings == []


def test_long_runs_open_and_repeat_the_fits_that_they_share(store):
    """Those were trained by torch's stacks, and these by the compiled step."""
    long, results = Store(STUDY / "long"), store.read()
    shared = [(ours.test, results[key].test) for key, ours in long.read().items() if key in results]
    assert len(shared) >= 20 and not long.damaged
    for ours, theirs in shared:
        assert ours.accuracy == pytest.approx(theirs.accuracy, abs=0.005)
        assert ours.loss == pytest.approx(theirs.loss, abs=0.005)
