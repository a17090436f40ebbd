"""How a command's values become jobs, banks and fits."""

import re
from collections import Counter
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from probing.findings import analyse
from probing.report.folder import write_report
from tests.blobs import assert_same
from tests.cli.commands import QUICK, SYNTHETIC


def test_bank_sweeper_equals_basic_sweeper_and_a_job_replays(run, banks):
    grid = ["-m", *SYNTHETIC, "probe.layers=0,1", "stopping.max_steps=4,9", "seed=range(1,3)"]
    folded = run(*grid)
    assert (len(folded), len(banks)) == (24, 2)
    basic = run(*grid, "hydra/sweeper=basic", root="basic")
    assert folded.keys() == basic.keys()
    for key, result in folded.items():
        assert_same(result, basic[key])

    (saved,) = Path("outputs/sweeps").glob("*/1/.hydra")
    assert OmegaConf.load(saved / "config.yaml").seed == [1, 2]
    replayed = run(*OmegaConf.load(saved / "overrides.yaml"), root="replay")
    assert replayed == {key: each for key, each in folded.items() if each.fit.probe.layers == 1}


def test_duplicate_settings_train_once(run, banks):
    grid = ["probe.layers=0", "probe.width=10,20", "optimizer.weight_decay=0,0.0"]
    assert len(run("-m", *QUICK, *grid, "task=glob([all,control*,probing])")) == 3
    assert sum(map(len, banks)) == 3


def test_layer_sweep_shares_the_control_function_and_units_share_probing(run, tiny):
    results = run("-m", *tiny, "seed=1", "encoder.layer=0,1,2,-1", "task.unit=token,type")
    tasks = Counter(result.fit.task for result in results.values())
    assert tasks == {"probing": 3, "control_task": 6, "control_function": 2}


@pytest.mark.parametrize(
    ("overrides", "strengths"),
    [
        (["probe=logistic", "probe.C=0.01,1"], 2),
        (["probe=means"], 1),
        (["probe=ridge", "target=depth"], 13),
    ],
)
def test_solved_probes_take_every_task_in_one_job(run, tiny, banks, overrides, strengths, capsys):
    command = ["-m", *tiny, *overrides, "task=extended", "task.unit=token,type,shuffled"]
    results = run(*command, "save_probes=true")
    assert "Jobs: 1\n" in capsys.readouterr().out
    assert len(results) == 9 * strengths  # the shuffled control shares the token's function
    assert {each.stop for each in results.values()} == {"solved"}
    assert len(banks) == 4  # the layer with its controls, the code, the joined layers, layer 0
    assert run(*command, "seed=5", "optimizer.lr=0.5") == results
    assert len(banks) == 4
    assert len(list(Path("outputs/probes").iterdir())) == 8 * strengths
    report = write_report(analyse(results.values()), Path("report"))
    assert (
        report.tables["criteria"][["information", "f_ent", "conditional_bits", "bits_saved"]]
        .notna()
        .all(axis=None)
    )
    assert not re.search(r"\bnan\b|\bNone\b", re.sub('base64,[^"]*', "", report.page.read_text()))


def test_standardize_and_several_draws_are_keys(run):
    results = run("-m", *QUICK, "standardize=true", "task.seed=0,1,2").values()
    assert {each.fit.standardize for each in results} == {True}
    assert Counter(each.fit.task_seed for each in results) == {None: 1, 0: 2, 1: 2, 2: 2}


def test_dry_run_counts_what_is_finished_and_the_disk(run, tiny, capsys):
    run(*tiny, "seed=1")
    run("-m", *tiny, "seed=1,2", "dry_run=true")
    output = capsys.readouterr().out
    assert "Jobs: 1\nFits: 6 (3 finished, 3 to train)\nFeature cache:" in output


def test_a_long_range_within_the_limits_is_planned_whole(run, capsys):
    run("-m", *QUICK, "seed=range(0,600)", "task.seed=0,1", "dry_run=true")
    assert "Jobs: 1\nFits: 3,000 " in capsys.readouterr().out
