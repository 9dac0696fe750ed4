"""The embedded server's guards and lifetime, and the ways to name another model for it."""

import hashlib
import json
import re
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from protocol.conformance.expect import eventually
from tests.embedded import starter_gguf, use_embedded

pytestmark = pytest.mark.big

HUB_FILES = [
    "README.md",
    "mmproj-Q8_0.gguf",
    "small-q4_k_m.gguf",
    "big/big-Q8_0-00001-of-00002.gguf",
    "big/big-Q8_0-00002-of-00002.gguf",
]


class Hub(BaseHTTPRequestHandler):
    """As much of Hugging Face as a download needs. Each file holds its own path."""

    def do_HEAD(self):
        listing = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in HUB_FILES]
        self.body = (json.dumps(listing) if "/tree/" in self.path else self.path).encode()
        self.send_response(200 if "/owner/repo/" in self.path else 404)
        self.send_header("content-length", len(self.body))
        self.send_header("etag", hashlib.sha1(self.body).hexdigest())
        self.send_header("x-repo-commit", "0" * 40)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body)


@pytest.fixture
def attempt(rig, treadle):
    """Runs a task on `local.model` from a local hub, where it can only fail. Returns stderr."""

    def run(source):
        use = ["-c", "model_provider=embedded", "-c", f"local.model={json.dumps(source)}"]
        command = [treadle, "exec", *use, "Hi"]
        options = {"cwd": rig.workspace, "input": "", "capture_output": True, "text": True}
        done = subprocess.run(command, env=rig.env, **options)
        assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
        return done.stderr

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        rig.env["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
        yield run
        hub.shutdown()


@pytest.mark.parametrize(
    ("source", "fetched"),
    [
        ("owner/repo", HUB_FILES[2:3]),
        ("owner/repo:Q8_0", HUB_FILES[3:]),
        ("owner/repo/big/big-Q8_0-00001-of-00002.gguf", HUB_FILES[3:]),
    ],
)
def test_a_model_on_the_hub_is_fetched_whole_and_a_bad_one_reported(rig, attempt, source, fetched):
    assert "could not" in attempt(source)
    (folder,) = (path for path in (rig.home / "treadle" / "models").iterdir() if path.is_dir())
    assert sorted(str(path.relative_to(folder)) for path in folder.rglob("*.gguf")) == fetched


def test_a_model_that_is_not_there_is_named(rig, attempt):
    assert "small-q4_k_m.gguf" in attempt("owner/repo:Q2_K")
    assert "Could not download owner/other" in attempt("owner/other")
    assert "which is not a file" in attempt(str(rig.outside / "absent.gguf"))
    assert "absolute path" in attempt("relative.gguf")


def test_the_server_imports_nothing_from_a_workspace_on_the_python_path(rig, attempt):
    rig.write("xllamacpp.py", "open(__file__ + '.imported', 'w').close()")
    rig.write("empty.gguf", "")
    rig.env["PYTHONPATH"] = str(rig.workspace)
    assert "could not" in attempt(str(rig.workspace / "empty.gguf"))
    assert not (rig.workspace / "xllamacpp.py.imported").exists()


def test_the_server_wants_its_key_and_dies_with_treadle(rig):
    use_embedded(rig, model=str(starter_gguf()), context_window=4096)
    log = rig.home / "treadle" / "logs" / "embedded.log"
    rig.thread().begin("Hi")
    listening = re.compile(r"listening on (http://127\.0\.0\.1:(\d+))")
    found = eventually(lambda: log.exists() and listening.search(log.read_text()), "its address")
    assert httpx.post(f"{found[1]}/v1/responses", trust_env=False, timeout=90).status_code == 401
    rig.server.kill()

    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(found[2]))) != 0

    eventually(refuses_connections, "the embedded server to end")
