"""Fetching one treebank of a Universal Dependencies release."""

import io
import logging
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from filelock import FileLock

from probing.corpus.checksums import check_checksums, record_checksums
from probing.errors import InputError

RELEASE = "2.5"
_TIMEOUT = (5, 30)  # seconds to connect, and to wait for more bytes

log = logging.getLogger(__name__)


def download(treebank: str, base_url: str, cache: Path) -> Path:
    """The treebank's folder under `cache`, fetched unless it is there."""
    folder = cache / f"ud-{RELEASE}" / treebank
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{treebank}.lock")):
            if not folder.is_dir():
                _fetch(treebank, base_url, folder)
    check_checksums(folder, "lang.path")
    return folder


def _fetch(treebank: str, base_url: str, folder: Path) -> None:
    import requests

    # The whole archive, as nothing else tells which splits and parts a treebank has.
    url = f"{base_url.rstrip('/')}/{treebank}/archive/refs/tags/r{RELEASE}.zip"
    log.info("Downloading %s", url)

    def failure(cause: str) -> InputError:
        return InputError(
            f"cannot download {treebank} from {url}: {cause}. Set corpus.root (or the variable "
            f"UD_ROOT) to a folder that holds {treebank}, or use the bundled corpus=sample"
        )

    try:
        response = requests.get(url, timeout=_TIMEOUT)
    except requests.RequestException as error:
        raise failure(f"the connection failed ({type(error).__name__})") from None
    if response.status_code == 404:
        raise failure(f"release {RELEASE} has no treebank of that name (HTTP 404)")
    if not response.ok:
        raise failure(f"the server answered HTTP {response.status_code}")
    try:
        files = _unpack(response.content)
    except (zipfile.BadZipFile, zlib.error):
        raise failure("the answer is not a whole zip archive") from None
    if not any(name.endswith(".conllu") for name in files):
        raise failure("the archive holds no .conllu file")
    staged = folder.with_name(f".{treebank}.partial")  # under the lock, so any other is abandoned
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir()
    for name, content in files.items():
        (staged / name).write_bytes(content)
    record_checksums(staged, files)
    staged.rename(folder)


def _unpack(content: bytes) -> dict[str, bytes]:
    """The splits and the licence. Deeper folders hold working files that are not released."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {
            path.name: archive.read(str(path))
            for path in map(PurePosixPath, archive.namelist())
            if len(path.parts) == 2 and (path.match("*-ud-*.conllu") or path.stem == "LICENSE")
        }
