"""A developer's machine in a rig: real tools, whose only registries are mocks on loopback.

The mocks stand behind a proxy that the environment names, as at many companies. That proxy serves
every request itself, so a tool that turns to any other host is refused and reaches nothing.
"""

import base64
import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import threading
import zipfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distribution
from pathlib import Path

from protocol.conformance.commands import execute

PYPI, NPM = "http://pypi.test", "http://npm.test"
_OWN_VARIABLES = ("CODEX_HOME", "HOME", "TMPDIR")
_GIT_CONFIG = """
[user]
name = Test
email = test@example.com
[safe]
directory = *
"""


class Developer:
    def __init__(self, rig, proxy):
        self._rig = rig
        self._pages = proxy.pages
        self.requested = proxy.requested  # Every URL that the proxy was asked for.
        url = f"http://127.0.0.1:{proxy.server_port}"
        rig.env = {name: rig.env[name] for name in _OWN_VARIABLES} | {
            "PATH": "/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "http_proxy": url,
            "https_proxy": url,
            "no_proxy": "127.0.0.1",
            "UV_DEFAULT_INDEX": f"{PYPI}/simple",
            "UV_PYTHON": os.path.realpath(sys.executable),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{PYPI}/simple",
            "PIP_TRUSTED_HOST": "pypi.test",
            "npm_config_globalconfig": os.devnull,
            "npm_config_registry": NPM,
        }
        rig.write(rig.user_home / ".gitconfig", _GIT_CONFIG)

    def has(self, *folders):
        """Put these folders on PATH."""
        self._rig.env["PATH"] = os.pathsep.join([*map(str, folders), self._rig.env["PATH"]])

    def runs(self, script):
        """The output of a command in the developer's own terminal, which must succeed."""
        rig, pipe = self._rig, subprocess.PIPE
        done = subprocess.run(
            ["bash", "--norc", "-ec", script],
            cwd=rig.workspace,
            env=rig.env,
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, done.stdout
        return done.stdout

    def publish(self, url, body, kind="application/octet-stream"):
        self._pages[url] = kind, body

    def publish_wheel(self, name):
        """A package whose module has a `NAME`."""
        info = f"{name}-1.0.dist-info"
        files = {
            f"{name}.py": f"NAME = '{name}'\n",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        self._publish_wheel(name, "1.0", files)

    def publish_pytest(self):
        """Wheels of the pytest that runs this test, and of what it needs."""
        for name in ("pytest", "iniconfig", "packaging", "pluggy", "pygments"):
            installed = distribution(name)
            files = {
                str(file): file.read_binary()
                for file in installed.files
                if file.hash and file.parts[0] != ".."
            }
            self._publish_wheel(name, installed.version, files)

    def publish_tarball(self, name):
        """An npm package that exports its name."""
        manifest = {"name": name, "version": "1.0.0"}
        files = {"package.json": json.dumps(manifest), "index.js": f"module.exports = '{name}'"}
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        url = f"{NPM}/{name}/-/{name}-1.0.0.tgz"
        digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
        version = manifest | {"dist": {"tarball": url, "integrity": f"sha512-{digest}"}}
        listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        self.publish(url, packed.getvalue())
        self.publish(f"{NPM}/{name}", json.dumps(listing).encode(), "application/json")

    def _publish_wheel(self, name, version, files):
        packed, record = io.BytesIO(), f"{name}-{version}.dist-info/RECORD"
        with zipfile.ZipFile(packed, "w") as archive:
            for path, content in files.items():
                archive.writestr(path, content)
            archive.writestr(record, "".join(f"{path},,\n" for path in (*files, record)))
        file = f"{name}-{version}-py3-none-any.whl"
        self.publish(f"{PYPI}/files/{file}", packed.getvalue())
        link = f'<a href="/files/{file}">{file}</a>'
        self.publish(f"{PYPI}/simple/{name}/", link.encode(), "text/html")


class _Proxy(BaseHTTPRequestHandler):
    def answer(self):
        self.server.requested.append(self.path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        kind, body = self.server.pages.get(self.path, ("text/plain", b""))
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "max-age=3600")
        self.end_headers()
        if self.command != "HEAD":
            with suppress(ConnectionError):  # A tool may hang up once it has the headers.
                self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_CONNECT = answer  # noqa: N815

    def log_message(self, *arguments):
        pass


@contextmanager
def developer_of(rig):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Proxy) as proxy:
        proxy.pages, proxy.requested = {}, []
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield Developer(rig, proxy)
        finally:
            proxy.shutdown()


def succeed(rig, thread, command, **arguments):
    """The output of the model's command. An unexpected question fails the turn."""
    item = execute(rig, thread, command, **arguments)
    assert item["exitCode"] == 0, rig.model.last.outputs[-1]
    return item["aggregatedOutput"] or ""


def contents(folder):
    """Each entry below a folder, with its mode and a digest of its bytes, or where it links to."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *files)):
            if path.is_symlink():
                found[path] = path.readlink()
            else:
                data = path.read_bytes() if path.is_file() else b""
                found[path] = path.stat().st_mode, hashlib.sha256(data).hexdigest()
    return found
