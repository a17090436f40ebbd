"""Finding a corpus's files, telling which make each split, and reading and caching them."""

import hashlib
import logging
import re
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

from probing.core.spec import SPLITS, Split, digest
from probing.corpus.treebanks.columns import read_columns
from probing.corpus.treebanks.conllu import check_conllu
from probing.corpus.treebanks.corpus import (
    DOCUMENT_START,
    SURFACE,
    WORD,
    Corpus,
    Sentence,
    Splits,
    join_columns,
)
from probing.corpus.treebanks.derived_labels import default_model
from probing.corpus.treebanks.download import download
from probing.corpus.treebanks.flair_corpus import read_flair_corpus
from probing.corpus.treebanks.json_cache import cached
from probing.corpus.treebanks.settings import PAPER_TREEBANKS, CorpusSpec, LangSpec
from probing.corpus.treebanks.splitting import check_splits, one_file, select
from probing.corpus.treebanks.text_file import TextFile
from probing.corpus.treebanks.word_forms import check_has_text, without_prefixes
from probing.errors import InputError

_SAMPLE = Path(__file__).parents[1] / "sample"
# Of the cached parse: raise one when the same bytes would be read differently, or refused.
_FORMATS = {"conllu": 1, "columns": 2}
_LONG_SENTENCE = 500  # words
_PAPER_CODES = {treebank: code for code, treebank in PAPER_TREEBANKS.items()}

log = logging.getLogger(__name__)
# CoNLL-2002 and 2003 call dev and test `testa` and `testb`.
_SPLIT_NAME = re.compile(
    r"(?P<before>.*)(?<![a-z])"
    r"(?:(?P<train>train(?:ing)?)|(?P<dev>dev(?:el(?:opment)?)?|val(?:id(?:ation)?)?|testa)"
    r"|(?P<test>test(?:ing|b)?))"
    r"(?![a-z])(?P<after>.*)"
)
# One letter or a number, so that train-en and train-fr, or train-v1 and train-v2, are not joined.
_PART = re.compile(r"(?:\d+|(?:[-_.](?:part[-_]?)?(?:[a-z]|\d+))+)(?P<suffix>\.\w+)?")
_RELEASED_PART = re.compile(r"-[a-z]{1,2}(?:-\d+)?(?P<suffix>\.conllu)")


def load_corpus(
    lang: LangSpec, spec: CorpusSpec, cache: Path, *, preview: bool = False, only_test: bool = False
) -> Corpus:
    """Read the corpus that the settings name. A `preview` leaves the cache of parses alone.

    If `only_test` will be read, a lone file is that split, and stands in for any that are missing.
    """
    code = lang.code or _PAPER_CODES.get(lang.treebank or "")
    paths: Mapping[Split, Sequence[Path]] = {}
    if spec.kind == "flair":
        name, splits = _from_flair(lang, spec)
    else:
        name, source = _locate(lang, spec, cache)
        paths = find_splits(source, "" if spec.kind == "columns" else ".conllu")
        if only_test and (test := paths.get("test", paths.get("train") if len(paths) == 1 else ())):
            paths = {split: paths.get(split, test) for split in SPLITS}
            spec = spec.model_copy(update={"split": False, "split_seed": 0})
        splits = _from_files(source, paths, spec, cache, preview)
    splits = without_prefixes(splits, spec.strip_prefix, name)
    sentences = [sentence for split in SPLITS for sentence in splits[split]]
    corpus = Corpus(
        name=name,
        kind=spec.kind,
        code=code,
        words=tuple(tuple(sentence[WORD]) for sentence in sentences),
        sizes=tuple(len(splits[split]) for split in SPLITS),
        columns=join_columns(sentences),
        labeller=f"spaCy {default_model(name)}" if spec.kind == "sample" else "",
        split_seed=spec.split_seed if spec.split else None,
        surfaces=_surfaces(sentences),
        files=tuple(path for parts in paths.values() for path in parts),
    )
    check_has_text(corpus)
    _warn(corpus)
    return corpus


def _surfaces(sentences: list[Sentence]) -> tuple[tuple[str, ...], ...] | None:
    if not all(SURFACE in each for each in sentences):
        return None
    return tuple(tuple(map(sys.intern, each[SURFACE])) for each in sentences)


def _warn(corpus: Corpus) -> None:
    """Warn of forms that are not in NFC, and of very long sentences. Words are kept as written."""
    forms = {form for sentence in corpus.words for form in sentence}
    if odd := sorted(form for form in forms if not unicodedata.is_normalized("NFC", form)):
        log.warning(
            "%s: %d form(s), such as %a, are not in Unicode NFC; an encoder may split them "
            "differently from the usual spelling",
            corpus.name,
            len(odd),
            odd[0],
        )
    if (longest := max(map(len, corpus.words))) > _LONG_SENTENCE:
        log.warning("%s has a sentence of %d words; are blank lines missing?", corpus.name, longest)


def _locate(lang: LangSpec, spec: CorpusSpec, cache: Path) -> tuple[str, Path]:
    """Return what results call the corpus, and where its files are."""
    if spec.kind == "sample":
        code = _PAPER_CODES.get(lang.treebank) if lang.treebank else lang.code
        if lang.path or code is None or code not in PAPER_TREEBANKS:
            raise InputError(
                "corpus=sample has only lang=en, fr and es; "
                f"for {lang.path or lang.treebank or 'other data'}, use corpus=ud"
            )
        return code, _SAMPLE / code
    if lang.path:
        if not lang.path.exists():
            raise InputError(f"lang.path={lang.path} does not exist ({lang.path.absolute()})")
        path = lang.path.absolute()
        path = path.resolve() if path.name == ".." else path
        return (path.stem if path.is_file() else path.name), lang.path
    if spec.kind == "columns":
        raise InputError("corpus=columns reads your own files: set lang=custom lang.path=DIR")
    if lang.treebank is None:
        raise InputError(
            "lang=custom needs lang.path=DIR (a folder with train, dev and test .conllu files) "
            "or a name such as lang.treebank=UD_Telugu-MTG"
        )
    name = _PAPER_CODES.get(lang.treebank, lang.treebank)
    if spec.root is None:
        return name, download(lang.treebank, spec.url, cache)
    if not spec.root.is_dir():
        raise InputError(
            f"corpus.root={spec.root} (by default the variable UD_ROOT) is not a folder; "
            "correct it, or set corpus.root=null to download the treebank"
        )
    if not (spec.root / lang.treebank).is_dir():
        held = ", ".join(sorted(path.name for path in spec.root.glob("UD_*"))[:8]) or "no treebank"
        raise InputError(
            f"corpus.root={spec.root} has no folder {lang.treebank}; it holds {held}. Point it at "
            "the folder above the treebanks, or set corpus.root=null to download this one"
        )
    return name, spec.root / lang.treebank


def _from_files(
    source: Path,
    paths: Mapping[Split, Sequence[Path]],
    spec: CorpusSpec,
    cache: Path,
    preview: bool,
) -> Splits:
    is_conllu = spec.kind != "columns"
    check_splits(paths, spec, source)
    files = {split: [TextFile.read(path) for path in parts] for split, parts in paths.items()}
    hashes = {
        split: [hashlib.sha256(file.content).hexdigest() for file in parts]
        for split, parts in files.items()
    }
    if len({*chain(*hashes.values())}) < len({*chain(*paths.values())}):
        log.warning("Two files of %s are identical, so sentences are repeated or leak", source)

    def check(file: TextFile) -> list[Sentence]:
        return one_file(check_conllu(file) if is_conllu else read_columns(file, spec))

    def undivided() -> Splits:
        log.info("Reading %s", source)
        return {
            split: [sentence for file in parts for sentence in check(file)]
            for split, parts in files.items()
        }

    def parse() -> Splits:
        return select(undivided(), spec)

    if preview:
        return parse()
    key = digest(
        [
            _FORMATS["conllu" if is_conllu else "columns"],
            hashes,
            spec.model_dump(exclude={"root", "url", "strip_prefix", "split_documents"}),
        ]
    )
    if (
        spec.split
        and not spec.split_documents
        and any(map(_marks_documents, chain(*files.values())))
    ):
        # The plain key names splits that were drawn by sentence.
        return select(cached(cache / "corpora" / f"{key}-documents.jsonl", undivided), spec)
    splits = cached(cache / "corpora" / f"{key}.jsonl", parse)
    if is_conllu and SURFACE not in splits["train"][0]:  # the first release kept no spacing
        return cached(cache / "corpora" / f"{key}-spaced.jsonl", parse)
    return splits


def _marks_documents(file: TextFile) -> bool:
    """Return whether the file may mark documents. A word can hold the same letters."""
    return b"newdoc" in file.content or DOCUMENT_START.encode() in file.content


def _from_flair(lang: LangSpec, spec: CorpusSpec) -> tuple[str, Splits]:
    """Return a Flair corpus's name and splits, uncached: we cannot tell which files it reads."""
    if lang.path or lang.treebank:
        raise InputError(
            f"corpus=flair reads corpus._target_, not {lang.path or lang.treebank}; "
            "use lang=custom, with lang.code for the language"
        )
    splits = read_flair_corpus(spec)
    check_splits(splits, spec, spec.factory)
    folder = Path(str(spec.arguments.get("data_folder", ""))).name
    return folder or str(spec.factory).replace(":", ".").rpartition(".")[2], select(splits, spec)


def find_splits(source: Path, suffix: str | tuple[str, ...]) -> dict[Split, list[Path]]:
    """Return the files of each split that `source` has, among those whose names end in `suffix`.

    A lone file that names no split is taken as train, for `corpus.split` to divide.
    """
    if source.is_file():
        return {"train": [source]}
    try:
        entries = sorted(path for path in source.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"cannot open the folder {source}: {error.strerror}") from None
    files = [path for path in entries if not path.is_dir() and path.name.lower().endswith(suffix)]
    if not files:
        held = ", ".join(path.name for path in entries[:8]) or "nothing"
        way_out = ""
        if suffix == ".conllu":
            way_out = "; for files with a word on each line, use corpus=columns"
        kind = suffix if isinstance(suffix, str) else " or ".join(suffix)
        raise InputError(f"{source} has no {kind or 'corpus'} files; it holds {held}{way_out}")
    names = {path: name for path in files if (name := _SPLIT_NAME.fullmatch(path.name.lower()))}
    if not names and len(files) == 1:
        return {"train": files}
    if not names:
        raise InputError(
            f"no file in {source} has train, dev or test in its name: "
            f"{', '.join(path.name for path in files[:8])}. Rename them, or point lang.path "
            "at one file and set corpus.split=true"
        )
    if skipped := [path.name for path in files if path not in names]:
        log.warning("Not read, as they name no split: %s in %s", ", ".join(skipped), source)
    found = {split: {path: name for path, name in names.items() if name[split]} for split in SPLITS}
    return {split: _order_parts(split, parts) for split, parts in found.items() if parts}


def _order_parts(split: Split, names: dict[Path, re.Match[str]]) -> list[Path]:
    """Return a split's files in order, and refuse several that are not plainly its parts."""
    if len(names) == 1:
        return list(names)
    shapes = set()
    for name in names.values():
        part = _PART.fullmatch(name["after"])
        if name["before"].endswith("-ud-"):
            part = part or _RELEASED_PART.fullmatch(name["after"])
        shapes.add(part and (name["before"], part["suffix"]))
    if len(shapes) > 1 or None in shapes:
        raise InputError(
            f"several files in {next(iter(names)).parent} could be the {split} split: "
            f"{', '.join(path.name for path in names)}. Keep one, or name them as its parts "
            f"({split}-a and {split}-b, or {split}-1 and {split}-2)"
        )
    parts = sorted(names, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(9), path.name))
    log.info("The %s split is %s", split, " + ".join(path.name for path in parts))
    return parts
