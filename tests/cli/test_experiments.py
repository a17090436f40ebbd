"""The configs in conf/experiment."""

import pytest

from tests.cli.commands import SYNTHETIC


@pytest.mark.parametrize(
    ("experiment", "fits"),
    [
        ("paper", "23,760"),
        pytest.param("paper_cpu", "10,494", marks=pytest.mark.slow),
        ("paper_long", "990"),
        ("paper_fasttext", "792"),
    ],
)
@pytest.mark.slow
def test_dry_runs_count_the_papers_fits(run, experiment, fits, capsys, banks):
    data = ["corpus=sample", "target=upos"]
    assert run("-m", f"experiment={experiment}", *data, "dry_run=true") == {}
    assert f"Fits: {fits} (0 finished" in capsys.readouterr().out
    assert not banks


@pytest.mark.parametrize("experiment", ["demo", "paper", "paper_cpu", "known_truth"])
def test_experiments_run(run, tiny, experiment):
    data = [*SYNTHETIC, "corpus.signal=1"] if experiment == "known_truth" else tiny
    small = ["lang=fr", "target=upos", "probe.layers=1", "probe.width=10", "stopping.max_steps=3"]
    results = run(f"experiment={experiment}", *data, *small, "seed=1").values()
    assert {result.stop for result in results} == {"budget"}
    decays = {result.fit.optimizer.weight_decay for result in results}
    assert decays == {"demo": {0}, "known_truth": {0, 0.01}}.get(experiment, {0, 0.01, 0.1, 1})


def test_fasttext_experiment_runs_without_gensims_chatter(run, capsys):
    from gensim.test.utils import datapath

    data = ["corpus=sample", "target=upos", f"encoder.path={datapath('lee_fasttext_new.bin')}"]
    small = ["probe.layers=0", "probe.width=10", "stopping.max_steps=3", "seed=1"]
    assert len(run("experiment=paper_fasttext", *data, *small)) == 18
    output = capsys.readouterr().out
    assert "words as unknown" in output
    assert "lifecycle event" not in output
