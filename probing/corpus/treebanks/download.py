"""Downloading a file or a Universal Dependencies treebank, and keeping its checksums."""

import hashlib
import logging
import shutil
import zipfile
import zlib
from collections.abc import Iterable
from http import HTTPStatus
from pathlib import Path, PurePosixPath

from filelock import FileLock

from probing.errors import InputError
from probing.files import publish
from probing.progress import progress_bar

RELEASE = "2.5"
_TIMEOUT = (5, 30)  # seconds to connect, and to wait for more bytes
_CHUNK_BYTES = 2**16
_CHECKSUMS = ".sha256sums"  # beside the files, as `sha256sum` writes it

log = logging.getLogger(__name__)


def download_file(url: str, path: Path) -> None:
    """Fetch `url` to `path` unless it is there, carrying on from where an earlier try broke off.

    The caller holds a lock, and deletes the file if its own checksum shows it to be damaged.
    """
    import requests

    if path.exists():
        return
    log.info("Downloading %s", url)
    with (partial := path.with_suffix(".partial")).open("ab") as file:
        headers = {"Accept-Encoding": "identity", "Range": f"bytes={file.tell()}-"}
        with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as response:
            if response.status_code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # none is left
                response.raise_for_status()
                if response.status_code != HTTPStatus.PARTIAL_CONTENT:  # it sends the whole file
                    file.truncate(0)
                rest = int(response.headers.get("Content-Length", 0))
                with progress_bar("Downloading", rest, "B", unit_scale=True) as progress:
                    for chunk in response.iter_content(_CHUNK_BYTES):
                        progress.update(file.write(chunk))
    partial.replace(path)


def download(treebank: str, base_url: str, cache: Path) -> Path:
    """Return the treebank's folder under `cache`, and fetch it unless it is there."""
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
    archive = folder.with_name(f".{treebank}-archive.zip")

    def failure(cause: str) -> InputError:
        return InputError(
            f"cannot download {treebank} from {url}: {cause}. Set corpus.root (or the variable "
            f"UD_ROOT) to a folder that holds {treebank}, or use the bundled corpus=sample"
        )

    try:
        download_file(url, archive)
        files = _unpack(archive)
    except requests.HTTPError as error:
        if (status := error.response.status_code) == HTTPStatus.NOT_FOUND:
            raise failure(f"release {RELEASE} has no treebank of that name (HTTP 404)") from None
        raise failure(f"the server answered HTTP {status}") from None
    except requests.RequestException as error:
        raise failure(f"the connection failed ({type(error).__name__})") from None
    except (zipfile.BadZipFile, zlib.error):
        raise failure("the answer is not a whole zip archive") from None
    finally:
        archive.unlink(missing_ok=True)
    if not any(name.endswith(".conllu") for name in files):
        raise failure("the archive holds no .conllu file")
    staged = folder.with_name(f".{treebank}.partial")  # under the lock, so any other is abandoned
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir()
    for name, content in files.items():
        (staged / name).write_bytes(content)
    record_checksums(staged, files)
    staged.rename(folder)


def _unpack(packed: Path) -> dict[str, bytes]:
    """Return the splits and the licence. Deeper folders hold unreleased working files."""
    with zipfile.ZipFile(packed) as archive:
        return {
            path.name: archive.read(str(path))
            for path in map(PurePosixPath, archive.namelist())
            if len(path.parts) == 2 and (path.match("*-ud-*.conllu") or path.stem == "LICENSE")
        }


def record_checksums(folder: Path, names: Iterable[str]) -> None:
    with publish(folder / _CHECKSUMS) as file:
        file.write("".join(f"{_checksum(folder / name)}  {name}\n" for name in names).encode())


def check_checksums(folder: Path, key: str) -> None:
    """Refuse downloaded files that changed. `key` is the setting for the user's own files."""
    listed = folder / _CHECKSUMS  # the first release kept none
    for line in listed.read_text("utf-8", "replace").splitlines() if listed.exists() else []:
        checksum, _, name = line.partition("  ")
        if not (path := folder / name).is_file() or _checksum(path) != checksum:
            raise InputError(
                f"{path} is not as it was downloaded. Delete {folder} to fetch it again or, if you "
                f"changed it yourself, name it in {key}"
            )


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
