import errno
import os
import re
import shutil
import statistics
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
import torch
from hydra import compose, initialize_config_dir
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf
from pytorch_lightning.callbacks import Timer

import probing
from probing.analysis import analyse, write_report
from probing.cli.entry import CONFIG_PATH
from probing.cli.train import train
from probing.corpus import CorpusSpec, LangSpec, TargetSpec, label, load_corpus
from probing.training.run import BankRun
from tests.blobs import assert_same

SYNTHETIC = ["corpus=synthetic", "corpus.train_words=200", "corpus.test_words=100"]
QUICK = [*SYNTHETIC, "stopping.max_steps=10", "seed=1"]


@pytest.fixture
def banks(monkeypatch):
    """The fits of each bank that gets trained."""
    seen, original = [], BankRun.train
    monkeypatch.setattr(BankRun, "train", lambda self: seen.append(self.fits) or original(self))
    return seen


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


def test_codelength_and_conditional_probing(run, tiny, capsys):
    results = run(*tiny, "seed=1", "task=extended")
    by_task = {result.fit.task: result for result in results.values()}
    assert len(by_task) == 6
    code, conditional = by_task["codelength"].code, by_task["conditional"].fit
    assert sum(code.words) == sum(by_task["probing"].summary.train.label_counts)
    assert (conditional.baseline.layer, conditional.representation.layer) == (0, 2)
    assert by_task["baseline"].fit.representation == conditional.baseline


@pytest.mark.parametrize(
    ("experiment", "fits"),
    [("paper", "23,760"), ("paper_cpu", "10,494"), ("paper_fasttext", "792")],
)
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


def test_dry_run_counts_what_is_finished_and_the_disk(run, tiny, capsys):
    run(*tiny, "seed=1")
    run("-m", *tiny, "seed=1,2", "dry_run=true")
    output = capsys.readouterr().out
    assert "Jobs: 1\nFits: 6 (3 finished, 3 to train)\nFeature cache:" in output


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("probe.layers=1,two", "probe.layers='two'"),
        ("probe.layers=true", "probe.layers=True"),
        ("probe.width=100000", "8192"),
        ("optimizer.lr=0.1,0", "optimizer.lr=0"),
        ("optimizer.lr=nan", "finite"),
        ("stopping.max_steps=1.5", "stopping.max_steps=1.5"),
        ("task.unit=word", "task.unit='word'"),
        ("seed=[]", "at least one"),
        ("+stopping.patiense=3", "stopping.patiense"),
        ("+trainer.precision=16", "trainer.precision"),
        ("+probe.dropout=0.1", "dropout"),
        ("probe._target_=os.getcwd", "not a subclass"),
        ("probe._target_=torch.nn.PReLU", "trial step"),
        ("optimizer._target_=torch.optim.LBFGS", "closure"),
        ("lang.treebank=UD_Telugu-MTG", "lang=custom"),
        ("encoder.layer=2,3", "layers 0 to 2"),
        ("encoder.pooling=max", "pooling='max'"),
        ("probe=ridge", "target.objective=numbers"),
        ("standardize=maybe", "standardize='maybe'"),
        ("experiment=demo,paper", "one a command"),
    ],
)
def test_bad_config_is_refused_before_any_work(run, tiny, override, message, banks, capsys):
    with pytest.raises(SystemExit) as stop:
        run("-m", *tiny, override)
    error = capsys.readouterr().err
    assert (stop.value.code, banks) == (1, [])
    assert message in error
    assert "Traceback" not in error


class Picky(torch.nn.Linear):
    def __init__(self, features, classes, width):
        super().__init__(features, classes)
        self.width = width

    def forward(self, vectors):
        if self.width % 2 and not self.training:
            raise RuntimeError(f"odd width {self.width}")
        return super().forward(vectors)


def test_failed_jobs_are_all_listed_and_stop_no_other(run, capsys):
    with pytest.raises(SystemExit) as stop:
        run("-m", *QUICK, f"probe._target_={__name__}:Picky", "probe.width=1,2,3,4")
    assert stop.value.code == 1
    assert re.search(r"2 of 4 jobs failed.*odd width 1.*odd width 3", capsys.readouterr().err, re.S)
    assert {each.fit.probe.width for each in run(*QUICK, "dry_run=true").values()} == {2, 4}


def test_full_disk_loses_nothing(run, monkeypatch, capsys):
    grid, fsync = ["-m", *QUICK, "probe.layers=0,1"], os.fsync

    def fill_up(descriptor):
        if list(Path("outputs/results").glob("*.jsonl")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(os, "fsync", fill_up)
        run(*grid)
    assert stop.value.code == 1
    assert "No space left" in capsys.readouterr().err
    assert run(*grid) == run(*grid, root="roomy")
    assert len(list(Path("outputs/results").iterdir())) == 2


def test_trial_runs_store_nothing(run):
    assert run(*QUICK, "stopping.max_steps=1", "+trainer.fast_dev_run=true") == {}


def test_running_out_of_time_is_a_failure_that_resumes(run, capsys, monkeypatch):
    # The time runs out during the first chunk, which is one epoch of 7 steps.
    seconds = iter([0])
    monkeypatch.setattr(Timer, "time_elapsed", lambda *_: next(seconds, 99))
    with pytest.raises(SystemExit) as stop:
        run(*QUICK, "trainer.max_time='00:00:00:30'")
    assert (stop.value.code, list(Path("outputs").glob("results/*"))) == (1, [])
    assert len(run(*QUICK)) == 3
    assert "Resuming a bank from step 7" in capsys.readouterr().out


def test_sizes_that_a_probe_ignores_make_no_new_fits(run):
    results = run("-m", *QUICK, "probe._target_=torch.nn.Linear", "probe.width=10,20")
    assert [(each.fit.probe.layers, each.fit.probe.width) for each in results.values()] == [
        (0, 0)
    ] * 3


def test_editing_a_probes_base_class_gives_new_fits(run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for version, body in enumerate(["pass", "scale = 2"], 1):
        code = f"import probing\nclass Base(probing.MLP): {body}\nclass Own(Base): pass\n"
        (tmp_path / "own_probe.py").write_text(code)
        monkeypatch.delitem(sys.modules, "own_probe", raising=False)
        assert len(run(*QUICK, "task=probing", "probe._target_=own_probe.Own")) == version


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


def test_edited_corpus_gives_new_fits(run, tiny, tmp_path):
    shutil.copytree(Path(probing.__file__).parent / "corpus/sample/en", tmp_path / "mine")
    own = [*tiny[1:], "lang=custom", "lang.path=mine", "seed=1", "task=probing"]
    assert [result.fit.data.lang for result in run(*own).values()] == ["mine"]
    (path,) = Path("mine").glob("*train*")
    path.write_text(path.read_text("utf-8").replace("\tNOUN\t", "\tVERB\t", 1), "utf-8")
    assert len(run(*own)) == 2


def test_train_returns_the_mean_dev_loss_also_when_finished(run, monkeypatch):
    overrides = [*SYNTHETIC, "stopping.max_steps=10"]
    losses = [each.dev.loss for each in run(*overrides).values() if each.fit.task == "probing"]
    with initialize_config_dir(CONFIG_PATH, version_base="1.3"):
        config = compose("train", [*overrides, "hydra.runtime.output_dir=job"], True)
    monkeypatch.setattr(HydraConfig.instance(), "cfg", config)
    assert train(config) == pytest.approx(statistics.mean(losses))


def test_a_table_of_texts_gives_the_fits_of_evaluate(run, tiny):
    path = Path(probing.__file__).parent / "corpus/sample/things.csv"
    table, model = pd.read_csv(path), tiny[2].partition("=")[2]
    source = [
        "lang=custom",
        f"lang.path={path}",
        "corpus=table",
        "corpus.text=statement",
        "corpus.group=thing",
    ]
    results = run(
        *tiny[2:], *source, "target=column", "target.column=kind", "probe=logistic", "probe.C=1"
    )
    vectors = probing.activations(table.statement, model, -1)[-1]
    theirs = probing.evaluate(vectors, table.kind, groups=table.thing, probe="logistic", C=1).fits
    ours = analyse(results.values()).fits
    assert ours.set_index("task").test_loss.to_dict() == pytest.approx(
        theirs.set_index("task").test_loss.to_dict()
    )
    assert set(ours.lang) == {"things"}


def test_repeated_sentences_are_named_in_the_terminal_also_on_a_rerun(run, tiny, tmp_path, capsys):
    for split in ("train", "dev", "test"):
        shutil.copy(
            Path(probing.__file__).parent / "corpus/sample/en/en_sample-ud-dev.conllu",
            f"{split}.conllu",
        )
    for _ in range(2):
        run(*tiny[1:], "lang=custom", f"lang.path={tmp_path}", "probe=means")
        assert "100% of the test examples are also in train" in capsys.readouterr().out
