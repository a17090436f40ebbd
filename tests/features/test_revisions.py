"""Checkpoints by their branch names. The hub here is a server on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import probing
from probing.core.spec import Data, Fit, Representation
from probing.encoders.cache import Entry
from probing.errors import InputError
from probing.findings import analyse
from probing.store import Store
from tests.features.test_declared_pooling import declaring

# In neither the order of their commits nor that of the alphabet.
COMMITS = {"step512": "c" * 40, "step1000": "a" * 40, "step16000": "b" * 40, "main": "d" * 40}
TRAIN = Path(__file__).parents[2] / "train.py"
TEXTS = [f"{word} {at}" for at in range(15) for word in ("yes", "no")]

# The library reads its endpoint once, so this needs a process of its own.
PROGRAM = """
import contextlib, io, json, sys
import probing
from probing.cli.scan import main

name, out, texts = "someone/tiny", sys.argv[1], json.loads(sys.argv[2])
labels = [at % 2 for at in range(len(texts))]
steps = ["step16000", "step512", "step1000"]
scan = probing.scan(texts, labels, model=name, revision=steps, layers=2, probe="means")
ablation = probing.ablate(
    texts, labels, model=name, revision="step512", layers=1, draws=3, C=1, cache=out,
    behaviour=lambda states, _: states.sum(), pooling="mean",
)
probe = probing.load_probe(scan.best.probe.save(out + "/probe"))
with open(out + "/rows.csv", "w") as file:
    file.write("text,label" + "".join(f"\\n{text},{label}" for text, label in zip(texts, labels)))
with contextlib.redirect_stdout(io.StringIO()) as command:
    main([file.name, "--model", name, "--revision", "step512", "--probe", "means", "--out", out])
print(json.dumps({
    "command": command.getvalue(),
    "words": probing.embed([["Dogs"]], name, revision="step1000").tolist(),
    "texts": probing.activations(texts, name, 2, revision="step512")[2].tolist(),
    "models": scan.layers.model.tolist(),
    "best": scan.best.model,
    "outputs": probe.outputs(texts).tolist(),
    "page": scan.report(out + "/scan.html").read_text(),
    "ablation": repr(ablation),
}))
"""


@pytest.fixture
def checkpoints(tiny_folder, tmp_path):
    folders = {}
    for seed, (branch, commit) in enumerate(COMMITS.items()):
        folders[commit] = declaring(tiny_folder, tmp_path / branch, {"pooling_mode": "max"})
        torch.manual_seed(seed)
        config = transformers.AutoConfig.from_pretrained(tiny_folder)
        transformers.BertModel(config).save_pretrained(folders[commit])
    return folders


@pytest.fixture
def hub(checkpoints, tmp_path):
    """The environment of a process whose hub has the one model someone/tiny."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            if path.startswith("/api/models/someone/tiny/revision/"):
                revision = path.rpartition("/")[2]
                folder = checkpoints[commit := COMMITS.get(revision, revision)]
                names = [{"rfilename": str(f.relative_to(folder))} for f in folder.rglob("*.*")]
                about = {"id": "someone/tiny", "sha": commit, "siblings": names}
                return self.answer(commit, json.dumps(about).encode())
            if not path.startswith("/someone/tiny/resolve/"):
                return self.answer("", None)
            revision, name = path.split("/", 5)[4:]
            file = checkpoints[commit := COMMITS.get(revision, revision)] / name
            return self.answer(commit, file.read_bytes() if file.is_file() else None)

        do_HEAD = do_GET

        def answer(self, commit, body):
            self.send_response(404 if body is None else 200)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("Content-Length", str(len(body or b"")))
            if body is None:
                self.send_header("X-Error-Code", "EntryNotFound")
            else:
                self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.end_headers()
            if body and self.command == "GET":
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address, cache = f"http://127.0.0.1:{server.server_port}", str(tmp_path / "hub")
        yield os.environ | {"HF_ENDPOINT": address, "NO_PROXY": "127.0.0.1", "HF_HUB_CACHE": cache}
        server.shutdown()


@pytest.mark.slow
def test_python_reads_the_revision_that_is_named(hub, tmp_path):
    command = [sys.executable, "-c", PROGRAM, tmp_path / "out", json.dumps(TEXTS)]
    found = json.loads(subprocess.check_output(command, env=hub))

    def local(branch):
        return probing.activations(TEXTS, tmp_path / branch, 2, pooling="max")[2]

    np.testing.assert_allclose(found["words"], probing.embed([["Dogs"]], tmp_path / "step1000"))
    np.testing.assert_allclose(found["texts"], local("step512"))
    assert found["models"] == ["tiny@step512", "tiny@step1000", "tiny@step16000"]
    assert "revision step1000 (commit aaaaaaaaaaaa)" in found["page"]
    assert "tiny@step512" in found["ablation"] and "tiny@step512" in found["command"]
    probe = probing.load_probe(tmp_path / "out/probe")
    expected = probe.outputs(local(found["best"].removeprefix("tiny@")))
    np.testing.assert_allclose(found["outputs"], expected, atol=1e-4)


@pytest.mark.slow
def test_a_sweep_is_reported_by_name_in_natural_order_and_keyed_by_commit(hub, tmp_path):
    def train(revisions):
        overrides = [
            *("corpus=sample", "corpus.max_sentences=20", "task=probing", "probe=means"),
            *("encoder.name=someone/tiny", f"encoder.revision={revisions}"),
            f"paths.root={tmp_path / 'out'}",
        ]
        subprocess.run([sys.executable, TRAIN, "-m", *overrides], env=hub, check=True)
        return Store(tmp_path / "out").read()

    stored = train("step16000,step512,step1000")
    names = analyse(stored.values()).criteria.representation.tolist()
    assert names == [f"tiny@step{step} layer 2" for step in (512, 1000, 16000)]
    assert train(COMMITS["step512"]).keys() == stored.keys()


def test_a_revisions_name_is_in_no_key(tmp_path):
    def keys(name):
        layer = Representation("model", "a" * 40, 5, 3, "mean", revision_name=name)
        data = Data("", "", "", "")
        fits = Fit(data, layer, baseline=layer), Fit(data, replace(layer, mix=(layer,)))
        return [fit.key for fit in fits], Entry(tmp_path, "words", layer).file(".npy")

    assert keys("step1000") == keys("")


def test_a_revision_that_would_be_ignored_is_refused(tiny_folder):
    loaded = {
        "model": transformers.AutoModel.from_pretrained(tiny_folder),
        "tokenizer": transformers.AutoTokenizer.from_pretrained(tiny_folder),
    }
    labels = np.arange(len(TEXTS)) % 2
    for options, message in [
        ({"model": tiny_folder, "revision": "step1"}, "is a folder"),
        (loaded | {"revision": "step1"}, "a loaded model"),
        ({"model": [tiny_folder] * 3, "revision": ["a", "b"]}, "2 revisions for 3 models"),
    ]:
        with pytest.raises(InputError, match=message):
            probing.scan(TEXTS, labels, **options)
