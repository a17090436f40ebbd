"""What probing-scan does with its flags: read the tables, make the call, and write the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from probing.api import map_result, scan_result
from probing.api.data_sets import DataSet
from probing.corpus.spans import marks_in
from probing.corpus.tables.pair_table import PairColumns
from probing.corpus.tables.table_input import TableFile
from probing.corpus.tables.text_table import Columns, read_texts, text_tables
from probing.errors import InputError
from probing.files import expand_home
from probing.findings.text import lines, slug
from probing.report.folder import check_writable

_LONGEST_PART = 40  # characters of a label's or a model's name in a folder's name
_TABLES = (
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".ndjson",
    ".parquet",
    ".xlsx",
)  # that a folder may hold
# The flags that only some kinds of call take.
_OF_LABELS = "label", "text", "spans", "objective", "alpha", "positive", "beyond"
_OF_SCANS = (
    *("also_train", "erase", "f1_without", "tokens", "combine", "answers"),
    *("benign", "false_alarms", "confidence"),
)
_NOT_OF_MAPS = "also_test", "untrained", "standardize", "scores_by", "prompt"
_OF_MAPS = "by", "positions", "top"
_OF_PAIRS = "pair", "correct", "paradigm"

Options = dict[str, Any]


def run(options: Options, defaults: Options) -> None:
    """Answer the command. `defaults` are the values of the flags that were not given."""

    def refuse(names: Sequence[str], cause: str) -> None:
        for name in names:
            if options.pop(name) != defaults[name]:
                flag = "no-standardize" if name == "standardize" else name.replace("_", "-")
                raise InputError(f"--{flag} {cause}")

    options["layers"] = [n for part in options["layers"] or () for n in part] or "all"
    if options["revision"] and len(options["revision"]) == 1:  # it serves every model
        (options["revision"],) = options["revision"]
    file, out = options.pop("file"), options.pop("out")
    opened = partial(TableFile, encoding=options.pop("encoding"), sheet=options.pop("sheet"))
    watching, files = None, scan_result.FILES
    if options["pair"]:
        refuse([*_OF_LABELS, *_OF_SCANS, *_OF_MAPS], "does not go with --pair")
        about, call = ["pairs"], _of_pairs(file, opened, options)
    else:
        refuse(_OF_PAIRS, "needs --pair")
        if file.is_dir():
            raise InputError(f"{file} is a folder. A suite of pairs needs --pair GOOD BAD")
        if options["by"]:
            refuse([*_OF_SCANS, *_NOT_OF_MAPS], "does not go with --by")
            files = map_result.FILES
        else:
            refuse(_OF_MAPS, "needs --by")
            watching = _Watching.of(opened, options)
        about = options.pop("label") or ["label"]
        call = _of_labels(file, about, opened, options)

    # The folder's digest covers the models' revisions, which are known only once they are read.
    parent, stem = Path("outputs/scan", file.resolve().stem), _folder_stem(about, options["model"])
    check_writable(expand_home(out) if out else parent / stem, files)
    try:
        result = call()
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if not isinstance(result, scan_result.Scans):  # whose paradigms have names of their own
        result = result._of_file(*_names([file.resolve()]))
    try:
        page = result.report(out or parent / f"{stem}-{result.key[:10]}")
    finally:  # printed last, so that a closed pipe cannot cost the report, and whatever befell that
        print(result)
    where = (
        "in a folder for each paradigm" if isinstance(result, scan_result.Scans) else "beside it"
    )
    print(
        lines(
            [
                f"Report: {page}",
                f"Predictions and probe: predictions.csv and probe.safetensors {where}",
            ]
        )
    )
    if watching:
        watching.run(result.best.probe, options["also_test"], page.parent / "monitor")


def _of_labels(
    file: Path, labels: list[str], opened: Callable[[Path], TableFile], options: Options
) -> Callable[[], Any]:
    """Read a table of labelled texts and any others like it, and return the call to make."""
    text, group, split, spans = (options.pop(name) for name in ("text", "group", "split", "spans"))
    if options.get("tokens") and spans:  # the scan itself reads the marks of passages
        if not marks_in(spans):
            raise InputError("with --tokens, --spans takes marks in the texts, such as '<lie>'")
        options["spans"], spans = spans, []
    columns = Columns(text, labels, group, split, spans, options["objective"])
    own: Options = {name: options.get(name) or () for name in ("erase", "beyond", "scores_by")}
    paths = {name: options[name] for name in ("also_test", "also_train") if name in options}
    first = replace(columns, **own).read(opened(file))
    further = [
        replace(columns, split=split if name == "also_train" else None).read(
            opened(path), optional=True
        )
        for name in paths
        for path in paths[name]
    ]
    table, *others = text_tables([first, *further], replace(columns, **own))
    options |= {name: getattr(table, name) for name in own if own[name]}
    for argument, files in paths.items():
        options[argument] = {}
        for name in _names(files):
            other = others.pop(0)
            splits = other.splits if argument == "also_train" and table.splits else None
            options[argument][name] = DataSet(
                other.texts, other.labels, other.groups, splits=splits
            )
    if options.get("answers"):
        options["answers"] = _answers(options["answers"], table.labels)
    groups: Any = False if options.pop("no_grouping") and table.groups is None else table.groups

    from probing.api.locating import locate  # slow: torch
    from probing.api.scanning import scan

    preset = locate if options.get("by") else scan
    return partial(preset, table.texts, table.labels, groups=groups, splits=table.splits, **options)


def _of_pairs(
    file: Path, opened: Callable[[Path], TableFile], options: Options
) -> Callable[[], Any]:
    """Read a table of pairs, or a folder with one for each paradigm, and return the call."""
    paradigm, by_columns = options.pop("paradigm"), options["scores_by"] or []
    plain = PairColumns(options.pop("pair"), options.pop("prompt"), correct=options.pop("correct"))
    columns = replace(
        plain, group=options.pop("group"), split=options.pop("split"),
        others=[*filter(None, [paradigm]), *by_columns],
    )  # fmt: skip
    paths = [file]
    if file.is_dir():
        found = (p for p in sorted(file.glob("[!.~]*")) if TableFile(p).suffix in _TABLES)
        if not (paths := [*found]):
            raise InputError(f"{file} holds no file that ends in {', '.join(_TABLES)}")
    tables = [columns.read(opened(path)) for path in paths]

    def joined(values: Callable[[Any], Any]) -> list[Any] | None:
        return [value for table in tables for value in values(table) or ()] or None

    options["scores_by"] = {n: joined(lambda t, n=n: t.others[n]) for n in by_columns} or None  # type: ignore[misc]
    if paradigm:
        options["paradigm"] = joined(lambda table: table.others[paradigm])
    elif paths[1:]:
        named = zip(_names(paths), tables, strict=True)
        options["paradigm"] = [name for name, table in named for _ in table.good]
    tested = {
        n: plain.read(opened(p))
        for n, p in zip(_names(options["also_test"]), options["also_test"], strict=True)
    }
    options["also_test"] = {name: (t.good, t.bad, t.prompts) for name, t in tested.items()}
    options["probe"] = options["probe"] or "logistic"
    groups: Any = joined(lambda table: table.groups) or (False if options["no_grouping"] else None)
    del options["no_grouping"]

    from probing.api.pairs import scan_pairs  # slow: torch

    return partial(
        scan_pairs, joined(lambda t: t.good), joined(lambda t: t.bad), groups=groups,
        prompt=joined(lambda t: t.prompts), splits=joined(lambda t: t.splits), **options,
    )  # fmt: skip


@dataclass(frozen=True)
class _Watching:
    """The monitor that --benign asks for."""

    file: Path
    texts: Sequence[str]
    groups: Any
    false_alarms: float
    confidence: float | None

    @classmethod
    def of(cls, opened: Callable[[Path], TableFile], options: Options) -> "_Watching | None":
        """Read the benign texts, and refuse before the scan what can be refused then."""
        file, rate, confidence = (options.pop(n) for n in ("benign", "false_alarms", "confidence"))
        if file is None:
            if rate is not None or confidence is not None:
                raise InputError("--false-alarms and --confidence need --benign FILE")
            return None
        texts, groups = read_texts(opened(file), options["text"], options["group"])
        from probing.api.monitoring import USUAL_RATE, check_enough  # slow: torch

        rate = USUAL_RATE if rate is None else rate
        try:
            check_enough(texts, groups, rate, confidence)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        return cls(file, texts, groups, rate, confidence)

    def run(self, probe: Any, also_test: dict[str, Any], folder: Path) -> None:
        options = {"groups": self.groups, "confidence": self.confidence, "also_test": also_test}
        try:
            monitor = probe.monitor(self.texts, self.false_alarms, **options)
        except InputError as error:
            raise InputError(f"{self.file}: {error}") from None
        page = monitor.report(folder)
        print(f"\n{monitor}")
        print(lines([f"Report: {page}", "The monitor: monitor.safetensors beside it"]))


def _names(paths: Sequence[Path]) -> list[str]:
    """Return the shortest names that tell these files apart. A file's name may hold any bytes."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    names = (
        stem if stems.count(stem) == 1 else str(p) for stem, p in zip(stems, paths, strict=True)
    )
    return [name.encode(errors="replace").decode() for name in names]


def _answers(given: Sequence[str], labels: Any) -> dict[Any, str]:
    """Return the words for each label, from arguments such as 1=true."""
    known = {str(label).lower(): label for label in labels.to_numpy().ravel()}
    parts = [each.partition("=") for each in given]
    if not all(words for _, _, words in parts):
        raise InputError(
            "--answers takes a label and its words for each class, as in 1=true 0=false"
        )
    return {known.get(label.lower(), label): words for label, _, words in parts}


def _folder_stem(labels: Sequence[str], models: Sequence[str]) -> str:
    parts = slug(*labels), slug(*(Path(model).name for model in models))
    return "-".join(part[:_LONGEST_PART] for part in parts if part) or "scan"
