"""A cached model works whatever the hub answers. The hub here is a server on loopback."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import probing
from probing.api.encoder import MBERT

# The library reads its endpoint once, so one process goes through all the hub's moods.
PROGRAM = """
import json, sys, urllib.request
import probing
from probing.encoders.transformer import hub

found = {}
for mood in sys.argv[3:]:
    urllib.request.urlopen(f"{sys.argv[2]}/mood/{mood}")
    hub.snapshot.cache_clear()
    found[mood] = probing.embed([["Dogs"]], sys.argv[1], 0)[0].tolist()
try:
    probing.embed([["Dogs"]], "nobody/not-cached")
except ValueError as error:
    found["error"] = str(error)
print(json.dumps(found))
"""
MOODS = ["silent", "closed", "503", "429"]


@pytest.fixture
def bad_hub():
    asked, ended = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/mood/"):
                asked.append([self.path.removeprefix("/mood/")])
                return self.answer(200)
            asked[-1].append(self.path)
            if asked[-1][0] == "silent":
                return ended.wait()
            return None if asked[-1][0] == "closed" else self.answer(int(asked[-1][0]))

        do_HEAD = do_GET

        def answer(self, status):
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        ended.set()
        server.shutdown()


@pytest.mark.slow
def test_a_cached_model_works_without_the_hub_and_asks_it_once(bad_hub):
    address, asked = bad_hub
    expected = probing.embed([["Dogs"]], MBERT, 0)[0]
    output = subprocess.check_output(
        [sys.executable, "-c", PROGRAM, MBERT, address, *MOODS],
        env=os.environ | {"HF_ENDPOINT": address, "NO_PROXY": "127.0.0.1"},
    )
    found = json.loads(output)
    for mood in MOODS:
        np.testing.assert_array_equal(found[mood], expected)
    assert [[path for path in each if MBERT in path] for each in asked] == [
        [f"/api/models/{MBERT}"]
    ] * len(MOODS)
    assert "429" in found["error"]
    assert "Check the network and the spelling" in found["error"] and "owner/name" in found["error"]
