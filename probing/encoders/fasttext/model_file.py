"""Identifying an encoder's FastText file, and fetching the published one."""

import gzip
import re
import shutil
import struct
import zlib
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from probing.core.spec import Representation, digest
from probing.corpus.treebanks.download import check_checksums, download_file, record_checksums
from probing.corpus.treebanks.flair_import import import_flair
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.fasttext.vec_file import vec_width
from probing.errors import InputError
from probing.files import checksum, expand_home, publish

_PUBLISHED_WIDTH = 300
_BIN_HEADER = struct.Struct("<i 4x i 28x i 24x i")  # magic number, width, subword buckets, words
_BIN_MAGIC = 793712314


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
        width = vec_width(path)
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
