"""probing-scan: `probing.scan` on a table, with ordinary flags."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

from probing.cli.entry import Parser, friendly_errors, prepare_output, spin_briefly
from probing.core.maps import By
from probing.encoders.encoder_spec import Dtype, Storage
from probing.option_names import advice, for_flags


def parser() -> argparse.ArgumentParser:
    made = Parser(
        "probing-scan",
        description="At which layer of a model is a label decodable from a table's texts? Prints "
        "the answer, and writes the report, the predictions and the probe.",
        epilog="Example: probing-scan cities.csv --text statement --label label --group city "
        "--model gpt2 --also-test neg_cities.csv",
    )
    add, several = made.add_argument, dict[str, Any](action="extend", nargs="+")
    add("file", type=Path, help="CSV, TSV, JSON Lines, Parquet, xlsx, or a folder of pairs")
    add("--model", **several, required=True, help="a Hugging Face name or folder; several compete")
    add("--revision", **several, help="a branch, tag or commit; several of one model compete")
    add("--encoding", metavar="NAME", help="of text files, such as cp1252 (default: UTF-8)")
    add("--sheet", metavar="NAME", help="of a workbook that has several")
    add(
        "--text",
        default="text",
        metavar="COLUMN",
        help="a name, or a number from 1 (default: text)",
    )
    add("--label", **several, metavar="COLUMN", help="default: label. Several for numbers")
    add("--pair", **several, metavar="COLUMN", help="of the good text, then of one bad or more")
    add("--correct", metavar="COLUMN", help="that names the good one: from 0, or by letter")
    add("--paradigm", metavar="COLUMN", help="scan the pairs of each value apart, as a suite")
    add("--answers", **several, metavar="LABEL=WORDS", help="to ask the model too: 1=true 0=false")
    add("--prompt", help="that asks for --answers: '{text} That is'. With --pair, a column")
    add("--scores-by", **several, metavar="COLUMN", help="break the held-out scores down by it")
    add("--spans", **several, default=[], metavar="COLUMN", help="of offsets, or marks like '<e1>'")
    add("--group", metavar="COLUMN", help="rows that share its value stay in one split")
    add("--split", metavar="COLUMN", help="train, test and perhaps dev (default: cross-validate)")
    files = {**several, "default": [], "type": Path, "metavar": "FILE"}
    add("--also-test", **files, help="with the same columns, to test the best probe on")
    add("--also-train", **files, help="with the same columns, to train on too")
    add("--f1-without", **several, metavar="LABEL", help="such as Other")
    add("--erase", **several, metavar="COLUMN", help="other labels, to erase before probing")
    add("--beyond", **several, metavar="COLUMN", help="confounds: what do the vectors add to each?")
    add("--positive", metavar="LABEL", help="the class to detect, of two")
    add("--tokens", choices=["all", "reply"], help="train on every token of a text, or of a reply")
    add("--combine", **several, type=_rule, help="token scores by mean, max or a number in a row")
    add("--benign", type=Path, metavar="FILE", help="texts on which to set a monitor's threshold")
    add("--false-alarms", type=float, metavar="RATE", help="of that monitor (default: 0.01)")
    add("--confidence", type=float, help="with which it meets that rate (default: on average)")
    add("--no-grouping", action="store_true", help="without --group, take all rows as independent")
    add("--by", choices=get_args(By), help="map those, with a p-value for each (probing.locate)")
    add("--positions", **several, type=int, help="for --by position: from 0, or from the end as -1")
    add("--top", type=int, help="with --by: how many sites the probe reads (default: enough)")
    add("--out", type=Path, metavar="DIR", help="default: a folder under outputs/scan/<file>")
    add("--layers", **several, type=_layers, help="such as 0 6 12, or 0,6,12 (default: all)")
    add(
        "--pooling",
        choices=["last", "mean", "first", "max", "ends", "reply", "difference"],
        help="default: last, or an encoder's mean. ends: spans; reply: chats; difference: pairs",
    )
    add("--probe", help="logistic (the default), ridge (for numbers), means, mlp or attention")
    add(
        "--objective",
        help="classes, numbers or multilabel (default: numbers, for fractions or a measurement)",
    )
    add("--C", **several, type=float, help="the strengths of logistic (default: a wide path)")
    add("--alpha", **several, type=float, help="the strengths of ridge (default: a wide path)")
    add("--no-standardize", dest="standardize", action="store_false", help="leave vectors unscaled")
    add("--untrained", action="store_true", help="also scan the model with random weights")
    add(
        "--bos",
        action=argparse.BooleanOptionalAction,
        help="put a start token before every text, or none (default: where a decoder needs one)",
    )
    add("--template-options", metavar="JSON", help="""for chats: '{"enable_thinking": false}'""")
    add("--truncate", action="store_true", help="cut texts that are too long for the model")
    add("--trust-remote-code", action="store_true", help="let the model run its own Python code")
    add("--folds", type=int, help="default: 5, unless --split is given")
    add("--shuffles", type=int, default=999, help="of the labels, for the p-value (default: 999)")
    add("--seed", type=int, default=0, help="of the folds and the shuffles (default: 0)")
    add(
        "--cache",
        type=Path,
        default=Path("outputs/cache"),
        metavar="DIR",
        help="keeps vectors and results, so that a scan carries on (default: outputs/cache)",
    )
    add("--device", default="cpu", help="cpu (the default), gpu, cuda:1 or mps")
    add(
        "--site",
        default=argparse.SUPPRESS,
        help="residual (the default), attention, mlp, heads, neurons or a module",
    )
    add("--no-final-norm", dest="final_norm", action="store_false", help="for the last layer")
    add("--dtype", choices=get_args(Dtype), default="float32", help="in which the model runs")
    add("--storage", choices=get_args(Storage), default="float32", help="of the vectors")
    add("--device-map", help="such as auto, to spread a large model over devices")
    add("--batch-size", type=int, help="texts at once (default: by their length)")
    return made


def main(arguments: Sequence[str] | None = None) -> None:
    flags = parser()
    options = vars(flags.parse_args(arguments))
    spin_briefly()
    prepare_output()
    try:
        with friendly_errors(), advice(partial(for_flags, options={*options})):
            from probing.cli.scan_run import run  # slow: pandas

            run(options, {name: flags.get_default(name) for name in options})
    except OSError as error:
        raise SystemExit(f"Error: {error}") from None
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        raise SystemExit(130) from None


def _rule(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def _layers(text: str) -> list[int]:
    return [int(part) for part in text.split(",") if part]


if __name__ == "__main__":
    main()
