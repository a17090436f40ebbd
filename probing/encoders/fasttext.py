"""FastText as an encoder: looking words up through Flair, and finding and reading its files."""

import codecs
import gzip
import logging
import re
import shutil
import struct
import warnings
import zlib
from collections.abc import Collection, Iterator, Sequence
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import numpy as np
from filelock import FileLock

from probing.core.spec import Representation, digest
from probing.corpus.treebanks.download import check_checksums, download_file, record_checksums
from probing.corpus.treebanks.flair_corpus import import_flair
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.reading import Vectors, Words
from probing.errors import InputError
from probing.files import checksum, expand_home, publish

_BATCH_SENTENCES = 256

_Lookup = tuple[dict[str, Vectors], set[str]]  # the forms that have a vector; the unknown forms
log = logging.getLogger(__name__)

_Row = tuple[int, list[bytes]]  # a line's number and its fields
_LAYOUT = "Each line must be a word and then its numbers, with spaces between them"
_PUBLISHED_WIDTH = 300
_BIN_HEADER = struct.Struct("<i 4x i 28x i 24x i")  # magic number, width, subword buckets, words
_BIN_MAGIC = 793712314


class FastTextReading:
    def __init__(
        self, spec: EncoderSpec, representations: Sequence[Representation], words: Words
    ) -> None:
        if describe_fasttext(spec) != representations[0]:
            raise InputError(f"{representations[0].encoder} changed during this run. Run it again")
        path = fetch_fasttext(spec)
        import_flair()
        look_up = _look_up_in_model if path.suffix.lower() == ".bin" else _look_up_in_text
        self._vector_of, unknown = look_up(path, set(chain.from_iterable(words)))
        self._zeros = np.zeros(representations[0].width, np.float32)
        self._words, self._copies = words, len(representations)
        self.unknown_words = sum(word in unknown for word in chain.from_iterable(words))
        sentences = [number for number, sentence in enumerate(words) if len(sentence)]
        self.batches = [
            sentences[first : first + _BATCH_SENTENCES]
            for first in range(0, len(sentences), _BATCH_SENTENCES)
        ]

    def vectors(self, batch: Sequence[int]) -> list[Vectors]:
        words = (word for sentence in batch for word in self._words[sentence])
        return [np.stack([self._vector_of.get(word, self._zeros) for word in words])] * self._copies


def _look_up_in_model(path: Path, forms: set[str]) -> _Lookup:
    from flair.embeddings import FastTextEmbeddings

    try:
        # Flair 0.16 drops this class, hence our bound on its version.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            embeddings = FastTextEmbeddings(str(path))
    except Exception as error:  # gensim reports a bad file with many classes, asserts among them
        raise InputError(
            f"{path} cannot be loaded as a FastText model ({error!r:.200}). If it was cut short, "
            "delete it and fetch it again; if memory ran out, use the model's .vec file"
        ) from error
    model = embeddings.precomputed_word_embeddings
    unknown = {form for form in forms if form not in model.key_to_index}
    readable = forms if model.bucket else forms - unknown  # buckets hold the subwords
    return {form: embeddings.get_cached_vec(form).cpu().numpy() for form in readable}, unknown


def _look_up_in_text(path: Path, forms: set[str]) -> _Lookup:
    from flair.embeddings import WordEmbeddings

    # Given a .vec path, Flair would unpickle it. So it gets the words alone, and picks the entry.
    line_of = vec_words(path)
    lines = list(line_of.values())
    vocabulary = {word: index for index, word in enumerate(line_of)}
    embeddings = WordEmbeddings(None, vocab=vocabulary, embedding_length=1, name=path.name)
    indices = {form: embeddings.get_cached_token_index(form) for form in forms}
    known = {form: lines[index] for form, index in indices.items() if index < len(lines)}
    vectors = vec_vectors(path, set(known.values()))
    return {form: vectors[line] for form, line in known.items()}, forms - known.keys()


def vec_words(path: Path) -> dict[str, int]:
    """Return the line that each word is on, after checking the shape of the whole file."""
    promised, width, rows = _open(path)
    lines: dict[str, int] = {}
    count = 0
    for line, fields in rows:
        if len(fields) != width + 1:
            raise InputError(
                f"{path}, line {line}: {len(fields) - 1} values follow {_shown(fields[0])}, but "
                f"the file's first line gives a width of {width}. {_LAYOUT}"
            )
        try:
            lines.setdefault(fields[0].decode(), line)
        except UnicodeDecodeError:
            raise InputError(
                f"{path}, line {line}: {_shown(fields[0])} is not UTF-8. Save the file as UTF-8"
            ) from None
        count += 1
    if promised not in (None, count):
        raise InputError(
            f"{path} has {count} vectors, but its header says {promised}. "
            "Fetch the file again or, if you shortened it, remove the header line"
        )
    if count > len(lines):
        log.warning("%s repeats %d words: using the first vector of each", path, count - len(lines))
    return lines


def vec_vectors(path: Path, lines: Collection[int]) -> dict[int, Vectors]:
    """Return the vectors on these lines. A corpus needs few of a file's millions."""
    _, _, rows = _open(path)
    return {line: _numbers(path, line, fields) for line, fields in rows if line in lines}


def _open(path: Path) -> tuple[int | None, int, Iterator[_Row]]:
    """Return the header's count of words (None without one), the width, and the vectors' rows."""
    rows = _rows(path)
    line, fields = next(rows, (1, []))
    if len(fields) < 2:
        seen = f"only {_shown(fields[0])}" if fields else "nothing"
        raise InputError(f"{path}, line {line} holds {seen}. {_LAYOUT}")
    if len(fields) == 2 and fields[0].isdigit() and fields[1].isdigit():
        return int(fields[0]), int(fields[1]), rows
    return None, len(_numbers(path, line, fields)), chain([(line, fields)], rows)


def _rows(path: Path) -> Iterator[_Row]:
    # Bytes split at ASCII spaces only, as FastText does: its words can hold a no-break space.
    with path.open("rb") as file:
        for line, text in enumerate(file, 1):
            if fields := (text.removeprefix(codecs.BOM_UTF8) if line == 1 else text).split():
                yield line, fields


def _numbers(path: Path, line: int, fields: list[bytes]) -> Vectors:
    numbers = []
    for field in fields[1:]:
        try:
            numbers.append(float(field))
        except ValueError:
            raise InputError(
                f"{path}, line {line}: {_shown(field)} is not a number such as -0.25. "
                f"{_LAYOUT}, in UTF-8"
            ) from None
    return np.array(numbers, np.float32)


def _shown(field: bytes) -> str:
    return repr(field[:40].decode(errors="replace"))


def describe_fasttext(spec: EncoderSpec) -> Representation:
    if spec.path is None:
        _require_gensim()
        # The published files never change, so their address stands for their contents.
        return Representation(_published_name(spec), digest(_url(spec)), _PUBLISHED_WIDTH)
    path = expand_home(spec.path)
    if not path.is_file():
        raise InputError(f"encoder.path={spec.path} is not a file. Give a .bin or a .vec file")
    if path.suffix.lower() == ".bin":
        _require_gensim()
        width = _bin_width(path)
    elif path.suffix.lower() in (".vec", ".txt"):
        _, width, _ = _open(path)
    else:
        raise InputError(
            f"encoder.path={spec.path} must end in .bin (a FastText model), or in .vec or .txt "
            "(vectors as text). Unpack it if it is compressed"
        )
    return Representation(path.name, checksum(path), width)


def fetch_fasttext(spec: EncoderSpec) -> Path:
    """Return the user's file, or the published one, downloaded once into Flair's own cache."""
    if spec.path is not None:
        return expand_home(spec.path)
    url = _url(spec)
    path = Path(import_flair().cache_root) / "embeddings" / digest(url) / _published_name(spec)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if path.exists():
                check_checksums(path.parent, "encoder.path")
            else:
                download_file(url, packed := path.with_suffix(".gz"))
                _unpack(packed, path)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{url} could not be downloaded to {path.parent} ({error}). Check encoder.code="
            f"{spec.code}, the network and the disk; the same command resumes the download. Or set "
            "encoder.path to a .bin or .vec file"
        ) from error
    if (width := _bin_width(path)) != _PUBLISHED_WIDTH:
        raise InputError(f"{url} has width {width}, not 300. To use it, set encoder.path={path}")
    return path


def _unpack(packed: Path, path: Path) -> None:
    try:
        with gzip.open(packed) as unpacked, publish(path) as file:
            shutil.copyfileobj(unpacked, file)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        packed.unlink()  # whereas a full disk keeps it
        raise
    packed.unlink()
    record_checksums(path.parent, [path.name])


def _published_name(spec: EncoderSpec) -> str:
    if not re.fullmatch("[a-z]{2,3}", spec.code or ""):
        raise InputError(
            f"FastText's published vectors need a language code such as en, not {spec.code!r}. "
            "Set lang.code, or set encoder.path to a .bin or .vec file"
        )
    return f"cc.{spec.code}.{_PUBLISHED_WIDTH}.bin"


def _url(spec: EncoderSpec) -> str:
    return f"{spec.url.rstrip('/')}/{_published_name(spec)}.gz"


def _bin_width(path: Path) -> int:
    with path.open("rb") as file:
        start = file.read(_BIN_HEADER.size)
    magic, width, buckets, words = _BIN_HEADER.unpack(start.ljust(_BIN_HEADER.size))
    if magic != _BIN_MAGIC:
        raise InputError(
            f"{path} is not a FastText model in the current format: it starts with {start[:12]!r}. "
            "Save other vectors, such as word2vec's, as text in a .vec file"
        )
    # gensim never returns from a file that ends inside its list of words.
    if (size := path.stat().st_size) < 4 * width * (words + buckets):
        raise InputError(
            f"{path} is not a whole FastText model: its {size:,} bytes are too few for its "
            "vectors. Delete it and fetch it again"
        )
    return int(width)


def _require_gensim() -> None:
    if find_spec("gensim") is None:
        raise InputError("FastText models need gensim: pip install gensim")
