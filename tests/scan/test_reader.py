"""The model with which a probe reads texts: when it is fetched, loaded and let go."""

import copy
import gc
import json
import os
import pickle
import subprocess
import sys
import threading
import weakref
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import transformers

import probing
from probing.encoders.transformer import hub
from tests.interventions import by_hand
from tests.tiny_model import make_tiny_model

TEXTS = [" ".join(words) for words in by_hand.sentences(40)]
CASE = [text.isupper() for text in TEXTS]
COMMIT = "c0" * 20


@pytest.fixture
def folder(tmp_path):
    return make_tiny_model(tmp_path / "tiny")


def probe_of(model, **options):
    return probing.scan(TEXTS, CASE, model=model, probe="means", folds=3, **options).best.probe


@pytest.fixture
def loads(monkeypatch):
    """A weak reference to each model that is loaded."""
    loads, load = [], transformers.BertModel.from_pretrained

    def recording(*arguments, **options):
        model, report = load(*arguments, **options)
        loads.append(weakref.ref(model))
        return model, report

    monkeypatch.setattr(transformers.BertModel, "from_pretrained", recording)
    return loads


def test_the_model_is_loaded_once_for_all_probes_and_goes_with_the_last(folder, loads):
    probes = [probe_of(folder, layers=layer) for layer in (1, 2)]
    vectors = probing.activations(TEXTS, folder)
    loads.clear()
    for layer in (1, 2, 1):
        expected = probes[layer - 1].predict_proba(vectors[layer])
        np.testing.assert_allclose(probes[layer - 1].predict_proba(TEXTS), expected, atol=1e-6)
    (model,) = loads
    probes.clear()
    gc.collect()
    assert model() is None


def test_the_kept_model_is_no_part_of_the_probe(folder, loads):
    probe = probe_of(folder, layers=1)

    def contents():
        return [*probe.state_dict()], repr(probe), probe.as_bytes()

    before, size = contents(), len(pickle.dumps(probe))
    expected = probe.predict_proba(TEXTS)
    assert contents() == before and len(pickle.dumps(probe)) < size + 100
    copies = copy.deepcopy(probe), pickle.loads(pickle.dumps(probe))
    probe = None
    gc.collect()
    assert not any(model() for model in loads)
    for each in copies:
        np.testing.assert_array_equal(each.predict_proba(TEXTS), expected)


def test_a_kept_model_whose_folder_changed_is_refused(folder):
    probe = probe_of(folder, layers=1)
    probe.predict(TEXTS)
    (folder / "config.json").write_text((folder / "config.json").read_text() + " ")
    with pytest.raises(ValueError, match="changed since"):
        probe.predict(TEXTS)


@pytest.fixture
def loopback_hub(folder):
    """The environment of a hub that serves `folder` under any name, and the files it has sent."""
    sent = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            file = folder / self.path.rpartition("/")[2]
            body = file.read_bytes() if file.is_file() else None
            if self.path.startswith("/api/") and "/tree/" not in self.path:
                files = [{"rfilename": each.name} for each in folder.iterdir()]
                body = json.dumps({"id": "me/tiny", "sha": COMMIT, "siblings": files}).encode()
            elif body and self.command == "GET":
                sent.append(file.name)
            self.send_response(200 if body else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header(*("ETag", file.name) if body else ("X-Error-Code", "EntryNotFound"))
            self.send_header("Content-Length", len(body or ""))
            self.end_headers()
            self.wfile.write(body if body and self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield {"HF_ENDPOINT": address, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}, sent
        server.shutdown()


PROGRAM = """
import gc, pathlib, shutil, string, sys
import huggingface_hub.file_download as downloads
import probing
from probing.encoders.transformer import hub

texts, cache, path = [*string.ascii_letters], pathlib.Path(sys.argv[1]), sys.argv[2]
scan = probing.scan(texts, [t.isupper() for t in texts], model="me/tiny", probe="means", folds=3)
scan.best.probe.save(path)
get = downloads.http_get
downloads.http_get = lambda *a, **k: (print("fetching", file=sys.stderr), get(*a, **k))[1]
for step in ("cached", "gone", "no weights"):
    print("step", step, file=sys.stderr)
    if step == "gone":
        shutil.rmtree(cache)
    elif step == "no weights":
        (weights,) = cache.glob("**/snapshots/*/model.safetensors")
        weights.resolve().unlink(), weights.unlink()
    hub.snapshot.cache_clear()
    probe = probing.load_probe(path)
    probe.predict(texts), probe.predict(texts)
    del probe
    gc.collect()
"""


@pytest.mark.slow
def test_a_loaded_probe_names_the_model_before_it_downloads_it(loopback_hub, tmp_path):
    environment, sent = loopback_hub
    cache = tmp_path / "hub"
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, cache, tmp_path / "probe"],
        env=os.environ | environment | {"HF_HUB_CACHE": str(cache)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    cached, *fetched = (step.splitlines()[1:] for step in done.stderr.split("step ")[1:])
    assert cached == [] and sent.count("model.safetensors") == 3
    for notice, *rest in fetched:
        assert "'me/tiny', which is about to be downloaded" in notice
        assert set(rest) == {"fetching"}


def test_only_a_real_download_is_foreseen(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    snapshot = tmp_path / "models--me--big" / "snapshots" / COMMIT
    snapshot.mkdir(parents=True)
    index = json.dumps({"weight_map": {"a": "first", "b": "second"}})
    for name in "config.json", "tokenizer_config.json", "model.safetensors.index.json", "first":
        (snapshot / name).write_text(index)
    assert hub.will_download("me/big", COMMIT)
    (snapshot / "second").touch()
    assert not hub.will_download("me/big", COMMIT) and hub.will_download("me/big", "0" * 40)
    assert not hub.will_download(str(tmp_path), "") and not hub.will_download("/not/here", "")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert not hub.will_download("me/big", "0" * 40)
