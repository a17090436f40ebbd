"""probing-predict: a saved probe's scores for each row of a table of any length."""

import argparse
import io
import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stderr
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from tqdm import tqdm

from probing.cli.entry import Parser, friendly_errors, prepare_output, spin_briefly
from probing.errors import InputError
from probing.files import expand_home, publish
from probing.option_names import advice, for_flags
from probing.progress import progress_bar, say

if TYPE_CHECKING:
    import pandas as pd

_NOT_CSV = (".gz", ".json", ".jsonl", ".ndjson", ".npy", ".parquet", ".tsv", ".xlsx")
_CLOSED_PIPE = 141  # the status that a shell gives to a command ended by SIGPIPE
# What the library's messages advise, and how the same is done here.
_ADVICE = {
    "pass trust_code=True": "give --trust-code",
    "model=": "the model ",
    "Give the folder that holds": "Give --model the folder that holds",
    "set truncate": "train the probe with --truncate",
    'device="cpu", or trainer=cpu for train.py': "--device cpu",
}


def parser() -> argparse.ArgumentParser:
    made = Parser(
        "probing-predict",
        description="What does a saved probe say of each row of a table? Reads a table of any "
        "length in parts, and writes CSV.",
        epilog="Example: probing-predict probe.safetensors posts.jsonl --keep id --out scores.csv",
    )
    add = made.add_argument
    add("probe", type=Path, help="a saved probe or monitor, such as a scan's probe.safetensors")
    add(
        "file",
        type=Path,
        help="CSV, TSV, JSON Lines, Parquet, xlsx, .txt with a text on each line, or .npy",
    )
    add(
        "--text",
        default="text",
        metavar="COLUMN",
        help="a name, or a number from 1 (default: text)",
    )
    for flag, meaning in (
        ("--spans", "of offsets, or marks like '<e1>'"),
        ("--pair", "of the texts to compare, for a probe of pairs"),
        ("--keep", "to copy to the output, such as an id"),
    ):
        add(flag, action="extend", nargs="+", default=[], metavar="COLUMN", help=meaning)
    add("--prompt", metavar="COLUMN", help="that the texts of --pair answer")
    add("--vectors", metavar="COLUMN", help="of lists of numbers, to score in place of texts")
    add("--out", type=Path, metavar="FILE", help="default: standard output")
    add("--model", help="a Hugging Face name or folder, in place of the probe's own")
    add("--device", default="cpu", help="cpu (the default), gpu, cuda:1 or mps")
    add("--encoding", metavar="NAME", help="of text files, such as cp1252 (default: UTF-8)")
    add("--sheet", metavar="NAME", help="of a workbook that has several")
    add("--trust-code", action="store_true", help="let the probe's file import its own class")
    add("--trust-remote-code", action="store_true", help="let the model run its own Python code")
    return made


def main(arguments: Sequence[str] | None = None) -> None:
    options = parser().parse_args(arguments)
    spin_briefly()
    prepare_output()
    try:
        with friendly_errors(), advice(partial(for_flags, options=vars(options), phrases=_ADVICE)):
            _run(options)
    except BrokenPipeError:
        # Python flushes standard output once more as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(_CLOSED_PIPE) from None
    except OSError as error:
        raise SystemExit(f"Error: {error}") from None
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        raise SystemExit(130) from None


def _run(options: argparse.Namespace) -> None:
    path, saved = expand_home(options.file), expand_home(options.probe)
    with _destination(options.out, path, saved) as out, _each_warning_once():
        from probing.cli.predict_rows import Inputs, Scorer, csv_part  # slow: pandas and torch
        from probing.corpus.tables.table_input import TableFile

        file = TableFile(path, options.encoding, options.sheet)
        inputs = Inputs(
            file,
            options.text,
            options.spans,
            options.vectors,
            options.keep,
            options.pair,
            options.prompt,
        )
        scorer = Scorer(
            saved, inputs, options.model, options.device,
            trust_code=options.trust_code, trust_remote_code=options.trust_remote_code,
        )  # fmt: skip
        parts = inputs.parts(scorer.part_size)

        def write(table: "pd.DataFrame", *, header: bool = False) -> int:
            out.write(csv_part(table, header=header))
            out.flush()
            return len(table)

        rows = write(scorer.table(next(parts)), header=True)
        with progress_bar("Scoring", 0, "row", initial=rows) as progress:
            for part in parts:
                # The model draws a bar for each part. Its first also shows downloads and loading.
                with redirect_stderr(io.StringIO()) if scorer.has_scored else nullcontext():
                    table = scorer.table(part)
                rows += write(table)
                progress.update(len(table))
    empty = f", {scorer.empty:,} of them empty and without scores" if scorer.empty else ""
    say(f"Wrote {rows:,} row(s){f' to {options.out}' if options.out else ''}{empty}")


def _destination(out: Path | None, file: Path, probe: Path) -> AbstractContextManager[BinaryIO]:
    if out is None:
        return nullcontext(sys.stdout.buffer)
    if (out := expand_home(out)).suffix.lower() in _NOT_CSV:
        raise InputError(f"--out {out} would hold CSV; give it a name that ends in .csv")
    if out.exists():
        for role, path in ("table", file), ("probe", probe):
            if path.exists() and out.samefile(path):
                raise InputError(f"--out {out} would overwrite the {role}; name another file")
        if not out.is_file():
            raise InputError(f"--out {out} is no plain file; name one, or leave --out out")
    return publish(out.resolve())  # a link keeps pointing at the scores


class _FirstOfEach(logging.Handler):
    """Shows the first of the warnings that differ only in their numbers, and counts them all."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._stream = sys.stderr
        self.first: dict[str, str] = {}
        self.counts: Counter[str] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if (kind := re.sub(r"\d[\d,]*", "", message)) not in self.first:
            self.first[kind] = message
            tqdm.write(message, file=self._stream)
        self.counts[kind] += 1


@contextmanager
def _each_warning_once() -> Iterator[None]:
    logger, handler = logging.getLogger("probing"), _FirstOfEach()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
    for kind, count in handler.counts.items():
        if count > 1 and handler.first[kind][0].isdigit():  # its count of texts was of one part
            say(f"Later rows gave {count - 1:,} more warning(s) like this: {handler.first[kind]}")


if __name__ == "__main__":
    main()
