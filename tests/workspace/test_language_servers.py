"""Diagnostics from real language servers, through the real process and its sandbox."""

import os
import sys
from pathlib import Path

import pytest

from app_server.workspace.diagnostics.introduced import Problem, introduced
from protocol.conformance import language_server
from protocol.conformance.replies import patch, run
from protocol.conformance.scenarios.patches import apply
from tests import programs

TOOLS = Path(sys.executable).parent


def offer(rig, *folders):
    """Trust the project, with these folders first on PATH."""
    rig.env["PATH"] = programs.path_with(*folders)
    rig.configure(diagnostics={"timeout_ms": 60_000})
    rig.trust()


def errors(rig, call_id):
    return rig.model.last.output(call_id).partition("introduced these errors")[2].splitlines()[1:]


def test_ruff_and_ty_report_only_the_new_errors(rig):
    offer(rig, TOOLS)
    rig.write("shop.py", "def total(price: int) -> int:\n    return price\n\n\nprint(missing)\n")
    apply(
        rig,
        "*** Update File: shop.py\n@@\n-    return price\n+    tax = 2\n+    return prise * tax",
        "*** Update File: shop.py\n@@\n-    return prise * tax\n+    return price * tax",
    )
    found = sorted(errors(rig, "p1"), key=lambda line: line.rpartition("[")[2])
    assert [line.rpartition("[")[2] for line in found] == ["ruff F821]", "ty unresolved-reference]"]
    assert all(line.startswith("shop.py:3:12: ") and "`prise`" in line for line in found)
    assert errors(rig, "p2") == []


def test_a_server_hears_of_what_commands_have_changed(rig):
    offer(rig, TOOLS)
    rig.write("lib.py", "old = 1\n")
    rig.model.script(
        patch("*** Add File: a.py\n+from lib import old\n+\n+print(old)", "p1"),
        run("echo 'new = 1' > lib.py; mkdir pkg; echo 'x = 1' > pkg/more.py"),
        patch(
            "*** Add File: b.py\n+from lib import new, old\n+from pkg.more import x\n"
            "+\n+print(new, old, x)",
            "p2",
        ),
    )
    rig.thread(sandbox="workspace-write").run()
    (error,) = errors(rig, "p2")
    assert (errors(rig, "p1"), "no member `old`" in error) == ([], True)


def test_servers_on_path_need_a_trusted_project(rig):
    rig.env["PATH"] = programs.path_with(TOOLS)
    apply(rig, "*** Add File: a.py\n+print(missing)")
    assert errors(rig, "p1") == []


def test_a_server_is_sandboxed_and_shared(rig):
    # It leaves a mark if it can, and names its own run in every finding.
    script = f'touch mark; sed "s/found {{/$(date +%N) {{/" {language_server.__file__} > $TMPDIR/s'
    command = f'{script}; exec {sys.executable} "$TMPDIR/s" pull'
    server = {"command": "sh", "args": ["-c", command], "extensions": [".x"]}
    rig.configure(language_servers={"x": server}, diagnostics={"timeout_ms": 60_000})
    found = []
    for name in ("a.x", "b.x"):
        apply(rig, f"*** Add File: {name}\n+BAD")
        found += [error.removeprefix(name) for error in errors(rig, "p1")]
    assert found == [found[0]] * 2
    assert rig.read("mark") is None


@pytest.mark.parametrize("manner", ["pull", "push"])
def test_a_file_that_only_the_server_knows_to_be_affected(rig, manner):
    arguments = ["-I", language_server.__file__, manner]
    server = {"command": sys.executable, "args": arguments, "extensions": [".x"]}
    rig.configure(language_servers={"x": server}, diagnostics={"timeout_ms": 60_000})
    rig.write("a.x", "fine\n")
    rig.write("b.x", "fine\nBAD old\n")
    apply(rig, "*** Update File: a.x\n@@\n+BREAKS b.x\n fine")
    assert errors(rig, "p1") == ["b.x:1:1: found BAD import [x]"]


def node_servers():
    packages = ("typescript-language-server@5", "typescript@5.9.3", "pyright@1")
    return [programs.npm("language-servers", *packages) / "node_modules/.bin", programs.node()]


OTHER_SERVERS = {
    "typescript": (node_servers, "a.ts", "export const {0} = {0}Value;"),
    "pyright": (node_servers, "a.py", "print({0}Value)"),
    "clangd": (lambda: [Path(programs.apt("clangd")).parent], "a.c", "int {0} = {0}Value;"),
    "gopls": (lambda: [programs.conda("gopls", "gopls", "go-nocgo")], "a.go", "var {0} = {0}Value"),
}


def offer_other(rig, server):
    offer(rig, *OTHER_SERVERS[server][0]())
    # Or ty would be found first, where the test's own environment is on PATH.
    folders = rig.env["PATH"].split(os.pathsep)
    rig.env["PATH"] = os.pathsep.join(each for each in folders if not Path(each, "ty").exists())
    rig.write("go.mod", "module example\n")


@pytest.mark.big
@pytest.mark.parametrize("server", OTHER_SERVERS)
def test_other_well_known_servers(rig, server):
    _, name, line = OTHER_SERVERS[server]
    offer_other(rig, server)
    rig.write(name, "package a\n" * (server == "gopls") + line.format("old") + "\n")
    apply(rig, *(f"*** Update File: {name}\n@@\n{mark}{line.format('added')}" for mark in "+-"))
    (error,) = (each for each in errors(rig, "p1") if f"[{server} " in each)
    assert error.startswith(f"{name}:")
    assert "addedValue" in error
    assert errors(rig, "p2") == []


@pytest.mark.parametrize(
    ("after", "new", "expected"),
    [
        ("x\na\nb\n", [(2, "bad")], []),
        ("a\nB\n", [(1, "bad")], []),
        ("a\nB\n", [(1, "worse")], [(1, "worse")]),
        ("x\na\nb\n", [(0, "bad"), (2, "bad")], [(0, "bad")]),
        ("a\nb\nx\n", [(1, "bad"), (2, "bad")], [(2, "bad")]),
    ],
)
def test_an_old_error_is_known_again(after, new, expected):
    def problems(pairs):
        return [Problem(line, 0, "", message) for line, message in pairs]

    assert introduced("a\nb\n", problems([(1, "bad")]), after, problems(new)) == problems(expected)
