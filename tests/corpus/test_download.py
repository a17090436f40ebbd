import io
import socket
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from probing.corpus import CorpusSpec, LangSpec, load_corpus
from probing.errors import InputError
from tests.damage import cuts, flips

TELUGU = LangSpec(treebank="UD_Telugu-MTG")
PATH = "/UD_Telugu-MTG/archive/refs/tags/r2.5.zip"
WAYS_OUT = r".*corpus\.root.*corpus=sample"


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(server.body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.status = [], 200
        server.spec = CorpusSpec(url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def archive(conllu):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        for part in ("train-a", "train-b", "dev", "test"):
            file.writestr(f"UD_Telugu-MTG-r2.5/te_mtg-ud-{part}.conllu", conllu(part))
        file.writestr("UD_Telugu-MTG-r2.5/LICENSE.txt", "A licence")
        file.writestr("UD_Telugu-MTG-r2.5/not-to-release/te_mtg-ud-dev.conllu", conllu("draft"))
    return buffer.getvalue()


def test_the_release_is_downloaded_once(server, archive, cache):
    server.body = archive
    for _ in range(2):
        corpus = load_corpus(TELUGU, server.spec, cache)
        assert corpus.words == (("train-a",), ("train-b",), ("dev",), ("test",))
    assert server.asked == [PATH]
    assert (cache / "ud-2.5/UD_Telugu-MTG/LICENSE.txt").read_text() == "A licence"


@pytest.mark.parametrize(
    ("status", "size", "cause"),
    [(404, 0, "no treebank of that name"), (503, 0, "HTTP 503"), (200, 300, "not a whole zip")],
)
def test_a_failed_download_leaves_nothing_behind(server, archive, cache, status, size, cause):
    server.status, server.body = status, archive[:size]
    with pytest.raises(InputError, match=cause + WAYS_OUT):
        load_corpus(TELUGU, server.spec, cache)
    server.status, server.body = 200, archive
    assert load_corpus(TELUGU, server.spec, cache).sizes == (2, 1, 1)


def test_no_connection_names_both_ways_out(cache):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        spec = CorpusSpec(url=f"http://127.0.0.1:{unheard.getsockname()[1]}")
        with pytest.raises(InputError, match="connection failed" + WAYS_OUT):
            load_corpus(TELUGU, spec, cache)


def test_damage_to_a_downloaded_file_is_named_and_left_alone(server, archive, cache):
    server.body = archive
    load_corpus(TELUGU, server.spec, cache)
    path = cache / "ud-2.5/UD_Telugu-MTG/te_mtg-ud-dev.conllu"
    whole = path.read_bytes()
    for damaged in *cuts(whole, 5), *flips(whole, 20):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=f"{path} is not as it was downloaded"):
            load_corpus(TELUGU, server.spec, cache)
        assert path.read_bytes() == damaged
