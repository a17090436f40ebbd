"""One job, from its config to what it stores and returns."""

import statistics
from collections import Counter
from pathlib import Path

import pytest
import torch
from hydra import compose, initialize_config_dir
from hydra.core.hydra_config import HydraConfig

import probing
from probing.cli.entry import CONFIG_PATH
from probing.cli.train import train
from probing.corpus import CorpusSpec, LangSpec, TargetSpec, label, load_corpus
from tests.cli.commands import QUICK, SYNTHETIC
from tests.damage import flipped


def test_plain_run_is_one_bank_and_a_rerun_trains_nothing(run, tiny, banks, capsys):
    results = run(*tiny)
    assert Counter(result.fit.task for result in results.values()) == dict.fromkeys(
        ["probing", "control_task", "control_function"], 4
    )
    assert {result.fit.seed for result in results.values()} == {73, 421, 9973, 361091}
    assert "nats per word" in capsys.readouterr().out
    assert run(*tiny) == results
    assert "12 finished, 0 to train" in capsys.readouterr().out
    assert len(banks) == 1
    assert [path.name for path in Path().iterdir()] == ["outputs"]
    assert "12 fits" in min(Path("outputs/sweeps").glob("*/train.log")).read_text()


def test_codelength_and_conditional_probing(run, tiny, capsys):
    results = run(*tiny, "seed=1", "task=extended")
    by_task = {result.fit.task: result for result in results.values()}
    assert len(by_task) == 6
    code, conditional = by_task["codelength"].code, by_task["conditional"].fit
    assert sum(code.words) == sum(by_task["probing"].summary.train.label_counts)
    assert (conditional.baseline.layer, conditional.representation.layer) == (0, 2)
    assert by_task["baseline"].fit.representation == conditional.baseline


def test_trial_runs_store_nothing(run):
    assert run(*QUICK, "stopping.max_steps=1", "+trainer.fast_dev_run=true") == {}
    assert not list(Path("outputs").rglob("fits.txt"))


def test_saved_probe_gives_the_stored_score(run, tiny, tmp_path):
    run(*tiny, "seed=1", "task=probing")  # finished first without saving
    (result,) = run(*tiny, "seed=1", "task=probing", "save_probes=true").values()
    probe = probing.load_probe(f"outputs/probes/{result.fit.key}.safetensors")
    corpus = load_corpus(LangSpec(code="en"), CorpusSpec(kind="sample", max_sentences=20), tmp_path)
    labels = torch.tensor(label(corpus, TargetSpec(), tmp_path).labels[corpus.span("test")])
    vectors = probing.embed(corpus.words[40:], model=tiny[2].partition("=")[2])
    loss = torch.nn.functional.cross_entropy(probe(torch.tensor(vectors)), labels)
    assert loss.item() == pytest.approx(result.test.loss, abs=1e-5)
    assert probe.classes == result.summary.classes
    assert len(list(Path("outputs/results").iterdir())) == 1


def test_train_returns_the_mean_dev_loss_also_when_finished(run, monkeypatch):
    overrides = [*SYNTHETIC, "stopping.max_steps=10"]
    losses = [each.dev.loss for each in run(*overrides).values() if each.fit.task == "probing"]
    with initialize_config_dir(CONFIG_PATH, version_base="1.3"):
        config = compose("train", [*overrides, "hydra.runtime.output_dir=job"], True)
    monkeypatch.setattr(HydraConfig.instance(), "cfg", config)
    assert train(config) == pytest.approx(statistics.mean(losses))


def test_a_damaged_probe_is_named_and_trained_again(run, banks, capsys):
    results = run(*QUICK, "save_probes=true")
    cut, edited, _ = paths = sorted(Path("outputs/probes").iterdir())
    whole = [path.read_bytes() for path in paths]
    cut.write_bytes(whole[0][:-20])
    edited.write_bytes(flipped(whole[1], len(whole[1]) - 4, 0))
    assert run(*QUICK, "save_probes=true") == results
    output = capsys.readouterr().out
    assert [output.count(f"{path} is damaged") for path in paths] == [1, 1, 0]
    assert {fit.key for fit in banks[1]} == {cut.stem, edited.stem}
    assert all(probing.load_probe(path).classes for path in paths)
