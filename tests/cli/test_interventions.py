"""The `erase` group and `task=ablation`, through Hydra, the store and offline W&B."""

import pandas as pd
import pytest

import probing
from probing.findings import analyse
from probing.interventions.ablation import Ablator
from probing.report.folder import write_report
from tests.features.families import save_family
from tests.tracking.offline import read_runs

SOLVED = ("probe=logistic", "probe.C=[0.1]")
LOGGED = ("logger=wandb", "logger.offline=true")


@pytest.fixture
def masked(tiny, tmp_path):
    """The tiny model has no head, so this is another."""
    (name,) = (each for each in tiny if each.startswith("encoder.name="))
    save_family("bert", name.partition("=")[2], tmp_path / "masked")
    return [*(each for each in tiny if each != name), f"encoder.name={tmp_path / 'masked'}"]


@pytest.fixture
def table(tmp_path):
    rows = [(f"{'ab'[n % 2]} {n} {'xy'[n // 2 % 2]}", n % 2, n // 2 % 2) for n in range(80)]
    pd.DataFrame(rows, columns=["text", "label", "other"]).to_csv(tmp_path / "t.csv", index=False)
    return ["corpus=table", "lang=custom", f"lang.path={tmp_path / 't.csv'}", "target=column"]


def of_encoder(overrides):
    return [each for each in overrides if not each.startswith("corpus")]


def test_erasing_the_target_leaves_the_prior_and_keeps_the_untouched_fits(run, tiny, capsys):
    plain = dict(run(*tiny, *SOLVED))
    found = run(*tiny, *SOLVED, "erase=upos", "save_probes=true")
    assert "Erasing part of speech costs" in capsys.readouterr().out
    assert all(found[key] == result for key, result in plain.items())
    fits = analyse(found.values()).fits.query("task == 'probing'").set_index("erased")
    assert abs(fits.test_information["upos"]) < 0.05 < fits.test_information["random directions"]


def test_a_partial_feature_and_a_tables_column_can_be_erased(run, tiny, table):
    found = run(*tiny, *SOLVED, "task=probing", "erase=feature", "erase.feature=Number", root="a")
    assert {str(each.fit.representation.erased) for each in found.values()} == {
        *("None", "feature:Number", "random directions")
    }
    options = ("task=probing", "erase=column", "erase.column=other")
    found = run(*of_encoder(tiny), *table, *SOLVED, *options)
    assert len(analyse(found.values()).erasure.query("measure == 'loss'")) == 2


def test_a_column_erased_as_numbers_is_not_that_column_as_classes(run, tiny):
    command = (*tiny, *SOLVED, "task=probing", "erase=column", "erase.column=head")
    as_numbers = len(run(*command, "erase.objective=numbers"))
    assert len(run(*command)) == as_numbers + 2


def test_ablations_are_stored_logged_reported_and_not_run_twice(
    run, masked, tmp_path, capsys, monkeypatch
):
    command = (*masked, *SOLVED, "task=ablation", "encoder.layer=[1,3]")
    found = run(*command, *LOGGED)
    assert "rise in token loss (nats)" in capsys.readouterr().out
    assert sorted(each.fit.task for each in found.values()) == [
        *["ablation"] * 2,
        *["ablation_control"] * 38,
        *["probing"] * 2,
    ]
    analysis = analyse(found.values())
    (logged,) = read_runs(tmp_path / "outputs", "train")
    rises = [row["rise"] for row in logged.table("ablation")]
    assert rises == pytest.approx(analysis.ablation.rise.tolist())
    assert next(iter(write_report(analysis, tmp_path / "report").figures)).startswith(
        "decodable_and"
    )

    monkeypatch.setattr(Ablator, "__init__", None)
    assert run(*command) == found


def test_a_tables_texts_can_be_ablated(run, masked, table):
    found = run(*of_encoder(masked), *table, *SOLVED, "task=ablation")
    assert analyse(found.values()).ablation[["layer", "rank", "draws"]].values.tolist() == [
        [3, 1, 19]
    ]
    found = run(*of_encoder(masked), *table, *SOLVED, "task=ablation", "beyond=[other]")
    assert sorted(analyse(found.values()).ablation.beyond) == ["", "other"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["task=ablation"], "predicts no tokens"),
        (["task=ablation", "target=deprel"], "lies in no one token"),
        (["task.names=[steering]"], "should be one of"),
        (["task=ablation", "task.seed=0"], "give 3 or more"),
        (["task=ablation", "encoder.untrained=true"], "a trained language model"),
        (["erase=feature", "erase.feature=Nothing"], "erase takes the keys of target"),
    ],
)
def test_what_cannot_be_done_is_explained(run, tiny, capsys, overrides, message):
    with pytest.raises(SystemExit):
        run(*tiny, *SOLVED, *overrides)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("overrides", "sites"),
    [(["by=head", "encoder.layer=all"], 6), (["by=position", "positions=[0,-1]", "folds=3"], 2)],
)
def test_a_job_maps_a_table_and_is_reported(run, masked, table, tmp_path, capsys, overrides, sites):
    found = run(*of_encoder(masked), *table, *SOLVED, *overrides, "save_probes=true", *LOGGED)
    assert f"of the {sites} " in capsys.readouterr().out
    assert len(write_report(analyse(found.values()), tmp_path / "report").tables["sites"]) == sites
    assert probing.load_results(tmp_path / "outputs").probe.predict(["a 3 x"]).shape == (1,)
    assert len(read_runs(tmp_path / "outputs", "train")[0].table("sites")) == sites


def test_a_job_maps_the_neurons_of_words(run, masked):
    (found,) = analyse(run(*masked, *SOLVED, "by=neuron", "encoder.layer=1").values()).maps
    assert len(found.sites) == 24 and found.decodable
