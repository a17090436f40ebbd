"""probing-scan: `probing.scan` on a table, with ordinary flags."""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from probing.cli.entry import friendly_errors, prepare_output, spin_briefly
from probing.core.maps import By
from probing.encoders.encoder_spec import Dtype, Storage
from probing.errors import InputError
from probing.files import expand_home

_LONGEST_PART = 40  # characters of a label's or a model's name in a folder's name
_OF_SCANS = (
    "also_test",
    "also_train",
    "erase",
    "f1_without",
    "untrained",
    "standardize",
    "tokens",
    "combine",
)
_OF_MAPS = "by", "positions", "top"


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        "probing-scan",
        description="At which layer of a model is a label decodable from a table's texts? Prints "
        "the answer, and writes the report, the predictions and the probe.",
        epilog="Example: probing-scan cities.csv --text statement --label label --group city "
        "--model gpt2 --also-test neg_cities.csv",
    )
    add, several = made.add_argument, dict[str, Any](action="extend", nargs="+")
    add("file", type=Path, help="CSV, TSV, JSON Lines, Parquet, xlsx, or SentEval's layout")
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
        choices=["last", "mean", "first", "max", "ends", "reply"],
        help="default: last, or an encoder's mean. ends is for spans, reply for chats",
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
    options = vars(parser().parse_args(arguments))
    spin_briefly()
    prepare_output()
    try:
        with friendly_errors():
            _run(**options)
    except OSError as error:
        raise SystemExit(f"Error: {error}") from None
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        raise SystemExit(130) from None


def _run(
    file: Path, text: str, label: list[str] | None, group: str | None, split: str | None,
    also_test: list[Path], also_train: list[Path], out: Path | None,
    layers: list[list[int]] | None, erase: list[str] | None, spans: list[str],
    encoding: str | None, sheet: str | None, beyond: list[str] | None, no_grouping: bool,
    benign: Path | None, false_alarms: float | None, confidence: float | None, **options: Any,
) -> None:  # fmt: skip
    from probing.api.data_sets import DataSet
    from probing.corpus.spans import marks_in
    from probing.corpus.tables.table_input import TableFile
    from probing.corpus.tables.text_table import Columns, read_texts, text_tables
    from probing.report.folder import check_writable  # slow: pandas

    labels, parent = label or ["label"], Path("outputs/scan", file.stem)
    if options["tokens"] and spans:  # the scan itself reads the marks of passages
        if not marks_in(spans):
            raise InputError("with --tokens, --spans takes marks in the texts, such as '<lie>'")
        options["spans"], spans = spans, []
    watching = None
    if benign:
        texts, related = read_texts(TableFile(benign, encoding, sheet), text, group)
        watching = _Watching(
            benign, texts, related, 0.01 if false_alarms is None else false_alarms, confidence
        )
        watching.check(by=options["by"])
    elif false_alarms is not None or confidence is not None:
        raise InputError("--false-alarms and --confidence need --benign FILE")
    columns = Columns(text, labels, group, split, spans, options["objective"], erase or ())
    columns = replace(columns, beyond=beyond or ())
    first = columns.read(TableFile(file, encoding, sheet))
    further = [
        replace(columns, split=column, erase=(), beyond=()).read(
            TableFile(path, encoding, sheet), optional=True
        )
        for paths, column in ((also_test, None), (also_train, split))
        for path in paths
    ]
    table, *others = text_tables([first, *further], columns)
    options["layers"] = [n for part in layers for n in part] if layers else "all"
    if options["revision"] and len(options["revision"]) == 1:  # it serves every model
        (options["revision"],) = options["revision"]
    options["erase"], options["beyond"] = table.erase, table.beyond
    groups: Any = False if no_grouping and table.groups is None else table.groups
    for argument, paths in ("also_test", also_test), ("also_train", also_train):
        stems, options[argument] = [path.stem for path in paths], {}
        for path in paths:
            own = others.pop(0)
            name = path.stem if stems.count(path.stem) == 1 else str(path)
            name = name.encode(errors="replace").decode()  # a file's name may hold any bytes
            splits = own.splits if argument == "also_train" and table.splits else None
            options[argument][name] = DataSet(own.texts, own.labels, own.groups, splits=splits)

    call, files = _preset(options)
    # The folder's digest covers the models' revisions, which are known only once they are read.
    stem = _folder_stem(labels, options["model"])
    check_writable(expand_home(out) if out else parent / stem, files)
    try:
        result = call(table.texts, table.labels, groups=groups, splits=table.splits, **options)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    try:
        page = result.report(out or parent / f"{stem}-{result.key[:10]}")
    finally:  # printed last, so that a closed pipe cannot cost the report, and whatever befell that
        print(result)
    print(f"Report: {page}\nPredictions and probe: predictions.csv and probe.safetensors beside it")
    if watching:
        watching.run(result.best.probe, options["also_test"], page.parent / "monitor")


@dataclass(frozen=True)
class _Watching:
    """The monitor that --benign asks for."""

    file: Path
    texts: Sequence[str]
    groups: Any
    false_alarms: float
    confidence: float | None

    def check(self, *, by: str | None) -> None:
        """Refuse before the scan what can be refused then."""
        from probing.api.monitoring import check_enough

        if by:
            raise InputError("--benign does not go with --by")
        try:
            check_enough(self.texts, self.groups, self.false_alarms, self.confidence)
        except InputError as error:
            raise InputError(f"{self.file}: {error}") from None

    def run(self, probe: Any, also_test: dict[str, Any], folder: Path) -> None:
        options = {"groups": self.groups, "confidence": self.confidence, "also_test": also_test}
        try:
            monitor = probe.monitor(self.texts, self.false_alarms, **options)
        except InputError as error:
            raise InputError(f"{self.file}: {error}") from None
        page = monitor.report(folder)
        print(f"\n{monitor}\nReport: {page}\nThe monitor: monitor.safetensors beside it")


def _preset(options: dict[str, Any]) -> tuple[Callable[..., Any], Sequence[str]]:
    """Return the function to call and the files of its report, and drop the options it lacks."""
    from probing.api import map_result, scan_result
    from probing.api.locating import locate  # slower: torch
    from probing.api.scanning import scan

    mapping, defaults = bool(options["by"]), parser()
    for name in _OF_SCANS if mapping else _OF_MAPS:
        if bool(options.pop(name)) != bool(defaults.get_default(name)):
            flag = "--no-standardize" if name == "standardize" else f"--{name.replace('_', '-')}"
            raise InputError(f"{flag} {'does not go with' if mapping else 'needs'} --by")
    return (locate, map_result.FILES) if mapping else (scan, scan_result.FILES)


def _folder_stem(labels: Sequence[str], models: Sequence[str]) -> str:
    from probing.findings.text import slug

    parts = slug(*labels), slug(*(Path(model).name for model in models))
    return "-".join(part[:_LONGEST_PART] for part in parts if part) or "scan"


def _rule(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def _layers(text: str) -> list[int]:
    return [int(part) for part in text.split(",") if part]


if __name__ == "__main__":
    main()
