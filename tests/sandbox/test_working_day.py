"""A day's work with real tools under default settings, and every question that it takes."""

import re
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest

from protocol.conformance.commands import APPROVAL
from protocol.conformance.replies import patch
from tests import programs
from tests.sandbox.developer import contents, succeed

PORT = 5173  # If it is taken on the host, the model is told another.
PYPROJECT = """
[project]
name = "shop"
version = "1.0"
requires-python = ">=3.11"
dependencies = []

[tool.uv]
environments = ["sys_platform != 'win32'"]
"""
TEST = """
from shop import total

def test_total(tmp_path):
    (tmp_path / "receipt").write_text("paid")
    assert total([1, 2]) == 3
"""
SERVER = """
const text = `${require("shelf")} and ${require("basket")}`
require("http").createServer((_, reply) => reply.end(text)).listen(process.argv[2], "localhost")
"""
FIX = """*** Update File: shop.py
@@
-    return max(prices)
+    return sum(prices)
"""
MESSAGE = "Add up the prices\n\nIt's `sum`, not `max`."
COMMIT = f"""git add -A && git commit -m "$(cat <<'EOF'\n{MESSAGE}\nEOF\n)\""""


@pytest.fixture
def project(rig, developer):
    """As the developer left it: committed and installed, with warm caches and a failing test."""
    developer.has(programs.uv(), programs.node())
    developer.publish_pytest()
    developer.publish_wheel("prices")
    developer.publish_tarball("shelf")
    developer.publish_tarball("basket")
    rig.write(".gitignore", ".venv\nnode_modules\n__pycache__\n")
    rig.write("pyproject.toml", PYPROJECT)
    rig.write("shop.py", "def total(prices):\n    return max(prices)\n")
    rig.write("test_shop.py", TEST)
    rig.write("package.json", '{"scripts": {"dev": "node server.js"}}')
    rig.write("server.js", SERVER)
    developer.runs("uv add --dev pytest; npm install shelf; git add -A; git commit -m Start")
    developer.requested.clear()
    rig.trust()


@pytest.mark.big
def test_a_working_day(rig, developer, project, user):
    home_before = contents(rig.user_home)
    assert {rig.user_home / ".cache/uv", rig.user_home / ".npm/_cacache"} <= home_before.keys()
    rig.start(treadle={"grants": True}).answers[APPROVAL] = allow
    thread = rig.thread()
    assert thread.opened["sandbox"]["type"] == "workspaceWrite"
    assert thread.opened["approvalPolicy"] == "on-request"

    assert "1 failed" in succeed(rig, thread, "! uv run pytest -q")
    rig.model.script(patch(FIX))
    thread.run()
    assert "1 passed" in succeed(rig, thread, "uv run pytest -q")
    assert (questions(rig), developer.requested) == ([], [])

    succeed(rig, thread, "uv add prices")
    succeed(rig, thread, "npm install basket 2>&1 | tail -5")
    succeed(rig, thread, "uv lock --refresh && npm view shelf version")

    wait = f"until (: </dev/tcp/localhost/{PORT}) 2>/dev/null; do sleep 0.1; done"
    succeed(rig, thread, f"npm run dev -- {PORT} >$TMPDIR/log 2>&1 & {wait}")
    [url] = re.findall(r"http://localhost:\d+", rig.model.last.last_text)
    with build_opener(ProxyHandler({})).open(url) as page:
        assert page.read() == b"shelf and basket"

    succeed(rig, thread, COMMIT)
    assert succeed(rig, thread, "git status --short") == ""

    assert questions(rig) == [
        ("host", "pypi.test"),
        ("host", "npm.test"),
        ("port", PORT),
        ("write", [str(rig.workspace / ".git")]),
    ]
    assert {urlsplit(url).hostname for url in developer.requested} == {"pypi.test", "npm.test"}
    assert not rig.server.transcript.find("warning")
    assert contents(rig.user_home) == home_before
    assert developer.runs("git log -1 --format=%B").strip() == MESSAGE
    in_venv = ".venv/bin/python -c 'import prices; print(prices.NAME)'"
    assert developer.runs(in_venv) == "prices\n"


def allow(question):
    """A host for the rest of the thread, and anything else once."""
    return {"decision": "acceptForSession" if question.get("networkApprovalContext") else "accept"}


def questions(rig):
    """What each of the server's requests asked for."""
    messages = rig.server.transcript.messages
    return [subject(x.params) for x in messages if x.sender == "server" and x.is_request]


def subject(question):
    match question:
        case {"networkApprovalContext": {"host": host}}:
            return "host", host
        case {"treadle": {"port": port}}:
            return "port", port
        case {"additionalPermissions": {"fileSystem": {"write": paths}}}:
            return "write", paths
    return "full access", question
