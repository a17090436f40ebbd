import gzip
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest

from probing.core.spec import Representation, digest
from probing.corpus.treebanks.flair_corpus import import_flair
from probing.encoders.description import describe
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.extraction import encode, load_features
from probing.errors import InputError
from tests.damage import flipped

gensim = pytest.importorskip("gensim", reason="needs the fasttext extra")

VEC = "the 1 2 3\n10\u00a0000 0.5 -1e-1 0\nCafé 7 8 9\n"
WORDS = [["the", "10\u00a0000"], [], ["Café", "dog", "The", "dog"]]
ROWS = np.float32([[1, 2, 3], [0.5, -0.1, 0], [7, 8, 9], [0, 0, 0], [1, 2, 3], [0, 0, 0]])


def load(words, cache, **values):
    spec = EncoderSpec(kind="fasttext", **values)
    return load_features(spec, describe(spec, [-1]), words, digest(words), cache)[0]


def save_model(path, width, bucket=50):
    model = gensim.models.FastText(
        [["the", "cat", "sat"]], vector_size=width, min_count=1, bucket=bucket, workers=1
    )
    gensim.models.fasttext.save_facebook_model(model, str(path))
    return model.wv


@pytest.mark.parametrize(
    "text",
    [
        VEC,
        "3 3\n" + VEC,
        "\ufeff3 3\r\n" + VEC.replace("\n", " \r\n"),
        "\ufeff" + VEC.replace(" ", "\t").rstrip(),
        VEC.replace("\n", "\n\n") + "the 0 0 0\n",
    ],
)
def test_text_vectors(tmp_path, text):
    (tmp_path / "my.vec").write_bytes(text.encode())
    features = load(WORDS, tmp_path / "cache", path=tmp_path / "my.vec")
    np.testing.assert_array_equal(features.vectors, ROWS)
    assert features.unknown_words == 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "line 1 holds nothing"),
        (b"the,1,2\n", "line 1 holds only 'the,1,2'"),
        (b"My vectors\nthe 1\n", "line 1: 'vectors' is not a number"),
        (b"a 1 2\nthe 1\n", "line 2: 1 values follow 'the'.* width of 2"),
        (b"a 1 2\nthe 1,5 2\n", "line 2: '1,5' is not a number"),
        (b"a 1 2\ncaf\xe9 1 2\n", "line 2: .* is not UTF-8"),
        (b"5 2\nthe 1 2\n", "has 1 vectors, but its header says 5"),
        (b"the nan 2\n", "NaN or infinity for sentence 1"),
    ],
)
def test_bad_text_vectors_are_explained(tmp_path, data, message):
    (tmp_path / "bad.vec").write_bytes(data)
    with pytest.raises(InputError, match=message):
        load(WORDS, tmp_path / "cache", path=tmp_path / "bad.vec")


def test_a_suffix_may_be_in_capitals(tmp_path):
    (tmp_path / "MY.VEC").write_bytes(VEC.encode())
    np.testing.assert_array_equal(load(WORDS, tmp_path, path=tmp_path / "MY.VEC").vectors, ROWS)


def test_real_text_vectors_equal_gensims(ud_root):
    path = ud_root.parent / "vectors" / "wiki-news-top999.vec"
    if not path.exists():
        pytest.skip(f"needs {path}")
    theirs = gensim.models.KeyedVectors.load_word2vec_format(path, no_header=True)
    ours = encode(EncoderSpec(kind="fasttext", path=path), [-1], [theirs.index_to_key])
    np.testing.assert_array_equal(ours[-1], theirs.vectors)


def test_a_real_model_gives_unknown_words_their_subwords(tmp_path):
    from gensim.test.utils import datapath

    # FastText itself wrote this .vec beside the .bin, to five digits.
    path = Path(datapath("crime-and-punishment.bin"))
    printed = gensim.models.KeyedVectors.load_word2vec_format(path.with_suffix(".vec"))
    known = [word for word in printed.index_to_key if word != "</s>"]  # its mark for a line's end
    features = load([["the", "landladyish", *known]], tmp_path, path=path)
    np.testing.assert_allclose(features.vectors[2:], printed[known], atol=1e-4)
    model = gensim.models.fasttext.load_facebook_vectors(path)
    np.testing.assert_array_equal(features.vectors[1], model["landladyish"])
    assert features.vectors[1].any()
    assert features.unknown_words == 1


def test_a_model_without_subwords_gives_unknown_words_zeros(tmp_path):
    vectors = save_model(tmp_path / "plain.bin", 4, bucket=0)
    features = load([["cat", "dog"]], tmp_path, path=tmp_path / "plain.bin")
    np.testing.assert_array_equal(features.vectors, [vectors["cat"], np.zeros(4)])
    assert features.unknown_words == 1


@pytest.mark.parametrize("size", [0, 30, 95, 400, 950])
def test_a_model_that_was_cut_short_is_explained(tmp_path, size):
    path = tmp_path / "cut.bin"
    save_model(path, 4)
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(InputError, match=r"cut\.bin .* FastText model"):
        load(WORDS, tmp_path, path=path)


def test_the_description_follows_the_contents(tmp_path):
    path = tmp_path / "my.vec"
    spec = EncoderSpec(kind="fasttext", path=path)
    with pytest.raises(InputError, match="is not a file"):
        describe(spec, [-1])
    path.write_text("a 1 2\n")
    (before,) = describe(spec, [-1])
    assert before == Representation("my.vec", before.revision, width=2, layer=None, pooling="")
    path.write_text("a 1 3\n")
    assert describe(spec, [-1])[0].revision != before.revision
    with pytest.raises(InputError, match=r"encoder\.layer=3 .* 0 or -1"):
        describe(spec, [3])
    with pytest.raises(InputError, match="Unpack it"):
        describe(EncoderSpec(kind="fasttext", path=shutil.copy(path, f"{path}.gz")), [-1])
    with pytest.raises(InputError, match=r"Set lang\.code"):
        describe(EncoderSpec(kind="fasttext"), [-1])


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The address of `tmp_path`, served on loopback."""
    monkeypatch.setattr(import_flair(), "cache_root", tmp_path / "flair")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_the_published_model_is_downloaded_once_and_only_whole(tmp_path, server):
    (described,) = describe(EncoderSpec(kind="fasttext", code="te", url=server), [-1])
    assert (described.encoder, described.width) == ("cc.te.300.bin", 300)
    assert not (tmp_path / "flair").exists()
    download = partial(load, cache=tmp_path / "cache", code="te", url=server)
    with pytest.raises(InputError, match=r"404.*encoder\.path"):
        download([["cat"]])

    vectors, served = save_model(tmp_path / "te.bin", 300), tmp_path / "cc.te.300.bin.gz"
    packed = gzip.compress((tmp_path / "te.bin").read_bytes())
    served.write_bytes(packed[:-100])
    with pytest.raises(InputError, match="could not be downloaded"):
        download([["cat"]])

    served.write_bytes(packed)
    np.testing.assert_allclose(download([["cat"]]).vectors, vectors[["cat"]], atol=1e-7)
    served.unlink()
    np.testing.assert_allclose(download([["cats"]]).vectors, vectors[["cats"]], atol=1e-7)
    (model,) = tmp_path.glob("flair/**/cc.te.300.bin")
    model.write_bytes(flipped(model.read_bytes(), model.stat().st_size - 9, 0))
    with pytest.raises(InputError, match=r"cc\.te\.300\.bin is not as it was downloaded"):
        download([["dog"]])


def test_a_broken_download_resumes(tmp_path, server, monkeypatch):
    vectors = save_model(tmp_path / "te.bin", 300)
    packed, starts = gzip.compress((tmp_path / "te.bin").read_bytes()), []

    def serve(self):
        starts.append(int(self.headers.get("Range", "0").strip("bytes=-")))
        self.send_response(206 if starts[-1] else 200)
        self.send_header("Content-Length", len(packed) - starts[-1])
        self.end_headers()
        self.wfile.write(packed[starts[-1] :] if starts[1:] else packed[:20_000])

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", serve)
    monkeypatch.setattr("probing.corpus.treebanks.download._CHUNK_BYTES", 1000)
    download = partial(load, [["cat"]], tmp_path / "cache", code="te", url=server)
    with pytest.raises(InputError, match="the same command resumes"):
        download()
    np.testing.assert_allclose(download().vectors, vectors[["cat"]], atol=1e-7)
    assert starts == [0, 20_000]
    assert not [path for path in tmp_path.glob("flair/**/*") if path.suffix in (".gz", ".partial")]


@pytest.mark.parametrize("held", ["all", "half", "other bytes"])
@pytest.mark.parametrize("obeys_ranges", [True, False])
def test_no_partial_file_is_stuck(tmp_path, server, monkeypatch, held, obeys_ranges):
    vectors = save_model(tmp_path / "te.bin", 300)
    packed = gzip.compress((tmp_path / "te.bin").read_bytes())

    def serve(self):
        start = int(self.headers.get("Range", "0").strip("bytes=-")) if obeys_ranges else 0
        self.send_response(416 if start >= len(packed) else 206 if start else 200)
        self.end_headers()
        self.wfile.write(packed[start:] or b"<p>Range not satisfiable</p>")

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", serve)
    folder = tmp_path / "flair" / "embeddings" / digest(f"{server}/cc.te.300.bin.gz")
    folder.mkdir(parents=True)
    left = {"all": packed, "half": packed[: len(packed) // 2], "other bytes": packed[::-1] * 2}
    (folder / "cc.te.300.partial").write_bytes(left[held])
    download = partial(load, [["cat"]], tmp_path / "cache", code="te", url=server)
    if held == "other bytes" and obeys_ranges:
        with pytest.raises(InputError, match="could not be downloaded"):
            download()
    np.testing.assert_allclose(download().vectors, vectors[["cat"]], atol=1e-7)
    assert not [path for path in folder.iterdir() if path.suffix in (".gz", ".partial")]


def test_the_hubs_offline_mode_does_not_block_the_download(tmp_path, server, monkeypatch):
    vectors = save_model(tmp_path / "te.bin", 300)
    (tmp_path / "cc.te.300.bin.gz").write_bytes(gzip.compress((tmp_path / "te.bin").read_bytes()))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    # The hub's client reads the setting when it makes a thread's session.
    with ThreadPoolExecutor(1) as thread:
        features = thread.submit(load, [["cat"]], tmp_path / "cache", code="te", url=server)
    np.testing.assert_allclose(features.result().vectors, vectors[["cat"]], atol=1e-7)
