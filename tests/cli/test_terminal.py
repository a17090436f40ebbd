"""What the commands show in the terminal, and what they leave in the log."""

import logging
import re
import shlex
import sys
from pathlib import Path

import pytest

from probing.cli import analyze
from probing.cli.entry import Parser, prepare_output
from probing.progress import say
from probing.training.run import BankRun
from tests.cli.commands import QUICK

TWO_JOBS = ["-m", *QUICK, "probe.layers=0,1"]
JOBS_TABLE = "mean over seeds"  # in its caption
STEERING = "a\x1b[2J\nb"
ESCAPED = r"a\x1b[2J\nb"


def test_a_sweep_ends_with_one_answer_and_leaves_the_jobs_tables_in_their_logs(run, capsys):
    run(*TWO_JOBS, "stopping.max_steps=[5,10]")
    shown = "".join(capsys.readouterr())
    assert shown.count("of the 4 settings tried") == 1
    assert JOBS_TABLE not in shown and "#0" not in shown and "\r" not in shown
    pattern = Path(re.search("Each job's log and tables: (.*)", shown)[1])
    logs = [path.read_text("utf-8") for path in sorted(pattern.parents[1].glob("*/train.log"))]
    assert len(logs) == 2
    assert all(f"probe.layers={n}" in log and JOBS_TABLE in log for n, log in enumerate(logs))


def test_a_sweep_of_one_job_keeps_its_own_answer(run, capsys):
    run("-m", *QUICK, "stopping.max_steps=5,10")
    shown = capsys.readouterr().out
    assert JOBS_TABLE in shown and shown.count("of the 2 settings tried") == 1


def test_warnings_and_failures_reach_the_terminal_and_the_answer_is_marked(
    run, monkeypatch, capsys
):
    train = BankRun.train

    def troubled(bank):
        if bank.fits[0].probe.layers:
            raise RuntimeError("a bug")
        logging.getLogger("probing.corpus").warning("%s is odd", STEERING)
        return train(bank)

    monkeypatch.setattr(BankRun, "train", troubled)
    with pytest.raises(SystemExit, match="1"):
        run(*TWO_JOBS)
    out, err = capsys.readouterr()
    assert f"Job #0: {ESCAPED} is odd\n" in out
    assert "Incomplete" in out
    assert re.search("Job #1 .* failed.*a bug.*1 of 2 jobs failed", err, re.S)


def test_the_command_that_a_sweep_ends_with_reports_on_that_sweep(run, monkeypatch, capsys):
    run(*TWO_JOBS, root="'my (own), é'")
    command = shlex.split(capsys.readouterr().out.rpartition("python ")[2])
    given = []
    monkeypatch.setattr(analyze, "_run", given.append)
    monkeypatch.setattr(sys, "argv", command)
    analyze.main()
    assert given[0].paths.root == "my (own), é"
    assert (Path("my (own), é/sweeps") / given[0].sweep / "multirun.yaml").is_file()


@pytest.mark.parametrize("mode", [QUICK, TWO_JOBS, ["-m", "lang=custom"]])
def test_train_escapes_the_name_of_its_folder(run, mode, capsys):
    root = Path("a\x1b[2Jb")
    (root / "results").mkdir(parents=True)
    (root / "results" / "c\x07\n.jsonl").write_text("damaged")
    if "lang=custom" in mode:
        with pytest.raises(SystemExit, match="1"):
            run(*mode, f"lang.path='{root}/none'", root=f"'{root}'")
    else:
        run(*mode, root=f"'{root}'")
    shown = "".join(capsys.readouterr())
    assert r"a\x1b[2Jb" in shown and not re.search("[\x1b\x07]", shown)
    assert r"c\x07\n.jsonl" in shown or "lang=custom" in mode


def test_every_command_escapes_names_in_its_log_its_news_and_its_usage(caplog, capsys):
    prepare_output()
    logging.getLogger("probing.store").warning("%s is damaged", Path(STEERING))
    assert caplog.messages == [f"{ESCAPED} is damaged"]
    say(f"Wrote {STEERING}")
    with pytest.raises(SystemExit):
        Parser().parse_args([STEERING])
    assert capsys.readouterr().err.count(ESCAPED) == 2
