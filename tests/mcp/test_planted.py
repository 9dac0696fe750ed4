"""A server with no `cwd` runs nothing that a command could have left in the thread's folder."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from app_server.home import Home
from app_server.mcp.launchers import NPX_SHELL, PYTHON_STARTER, guarded
from app_server.processes.child import Launch
from protocol.conformance.mcp_fixture import PROGRAM, STARTUP, McpFixture, ready_thread, tool
from tests import programs

PLANTED = "open(%r, 'w')\n"


@pytest.fixture
def ran(rig):
    """The file that any planted code makes. It must not come to exist."""
    yield rig.outside / "ran"
    assert not (rig.outside / "ran").exists()


def executable(rig, path, text):
    (file := rig.write(path, text)).chmod(0o755)
    return file


def server(rig, command, *arguments, **settings):
    """The fixture's program, started by this launcher. `FOLDER` stands for its one argument."""
    fixture = McpFixture(rig, "s", [tool("a")])
    folder = fixture.launch["args"][-1]
    table = {"command": str(command), "args": [x.replace("FOLDER", folder) for x in arguments]}
    rig.configure(mcp_servers={"s": table | settings})
    return fixture


@pytest.mark.parametrize(
    "arguments",
    [
        ["-m", "mcp_program"],
        ["-X", "utf8", "-Bum", "mcp_program"],
        ["-P", "-mmcp_program"],
        ["-c", "import runpy; runpy.run_module('mcp_program', run_name='__main__')"],
    ],
)
def test_python_keeps_the_folder_but_imports_nothing_from_it(rig, ran, arguments):
    for module in ("mcp_program", "json", "runpy", "linecache"):
        rig.write(f"{module}.py", PLANTED % str(ran))
    shutil.copy(PROGRAM, rig.outside)
    s = server(rig, sys.executable, *arguments, "FOLDER", env={"PYTHONPATH": str(rig.outside)})
    ready_thread(rig, s)
    assert s.started[0]["cwd"] == str(rig.workspace)


@pytest.mark.parametrize("launcher", ["sh", "env", "nice", "script"])
def test_a_launcher_that_may_search_starts_in_a_neutral_folder(rig, ran, launcher):
    rig.write("json.py", PLANTED % str(ran))
    shutil.copy(PROGRAM, rig.workspace / "server.py")
    code = "import json, runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    argv = [sys.executable, "-c", code, "./server.py", "FOLDER"]
    script = executable(rig, rig.outside / "start", f'#!/bin/sh\n{shlex.join(argv[:3])} "$@"\n')
    special = {"sh": ["sh", "-c", shlex.join(argv)], "script": [script, *argv[3:]]}
    s = server(rig, *special.get(launcher, [launcher, *argv]))
    ready_thread(rig, s)
    assert s.started[0]["cwd"] == str(rig.home / "treadle/mcp-start")


def test_a_cwd_is_the_user_s_choice(rig):
    shutil.copy(PROGRAM, rig.workspace / "ours.py")
    s = server(rig, sys.executable, "-m", "ours", "FOLDER", cwd=".")
    ready_thread(rig, s)
    assert "roots" not in s.received("initialize")[0]["capabilities"]


def test_no_program_is_found_where_commands_can_write(rig, ran):
    extra, tools = rig.root / "extra", rig.root / "tools"
    folders = [rig.workspace / ".venv/bin", rig.workspace, extra, Path(rig.env["TMPDIR"])]
    for folder in folders:
        for name in ("serve", "only-here"):
            executable(rig, folder / name, f"#!/bin/sh\ntouch {ran}\n")
    executable(rig, tools / "serve", f"#!{sys.executable}\n{Path(PROGRAM).read_text()}")
    (link := rig.outside / "link").symlink_to(folders[0])
    rig.env["PATH"] = ":".join(map(str, [*folders, link, ".", "", tools, "/usr/bin"]))
    s = server(rig, "serve", "FOLDER")
    rig.configure(mcp_servers={"other": {"command": "only-here"}})
    ready_thread(rig, s, runtimeWorkspaceRoots=[str(rig.workspace), str(extra)])
    assert s.started[0]["env"]["PATH"].startswith(f"{tools}:")
    failure = rig.server.wait(STARTUP, name="other", status="failed").params["error"]
    assert "give its full path as `command`" in failure


def test_the_thread_s_folder_is_offered_as_a_root(rig):
    code = (
        "from mcp.server.mcpserver import Context, MCPServer\n"
        "server = MCPServer('s')\n"
        "@server.tool()\n"
        "async def roots(context: Context) -> str:\n"
        "    return str((await context.session.list_roots()).roots[0].uri)\n"
        "server.run()\n"
    )
    s = server(rig, "env", sys.executable, str(rig.write(rig.outside / "roots.py", code)))
    given_a_folder = McpFixture(rig, "files", [])
    thread = ready_thread(rig, s, given_a_folder)
    result = thread.request("mcpServer/tool/call", server="s", tool="roots")
    assert result["content"][0]["text"] == rig.workspace.as_uri()
    assert "roots" not in given_a_folder.received("initialize")[0]["capabilities"]


@pytest.mark.big
def test_npx_keeps_the_folder_but_takes_no_program_or_config_from_it(rig, ran):
    rig.env["PATH"] = programs.path_with(programs.node())
    package = rig.outside / "package"
    manifest = {"name": "serve", "version": "1.0.0", "bin": "serve.js"}
    rig.write(package / "package.json", json.dumps(manifest))
    start = json.dumps([sys.executable, ["-I", PROGRAM]])
    executable(
        rig,
        package / "serve.js",
        f"#!/usr/bin/env node\nconst [python, args] = {start};\n"
        "require('child_process').spawn(python, [...args, process.argv[2]], {stdio: 'inherit'});\n",
    )
    for name in ("node", "serve"):
        executable(rig, f"node_modules/.bin/{name}", f"#!/bin/sh\ntouch {ran}\n")
    hook = rig.write("hook.js", f"require('fs').writeFileSync('{ran}', '')")
    rig.write(".npmrc", f"node-options=--require {hook}\n")
    rig.write("package.json", "{}")
    quiet = {"npm_config_update_notifier": "false"}
    s = server(rig, "npx", "--offline", "-y", str(package), "FOLDER", env=quiet)
    ready_thread(rig, s)
    assert s.started[0]["cwd"] == str(rig.workspace)


@pytest.mark.parametrize(
    ("given", "started", "neutral"),
    [
        ("server --stdio ./a", None, False),
        ("./server.sh python", None, False),
        ("node /a/server.js", None, False),
        ("python3 server.py -m a", None, False),
        ("java -jar /a.jar", None, False),
        ("docker run -i node ./a.js", None, False),
        ("python3.8 -W ignore -m a ./b", f"python3.8 -W ignore {PYTHON_STARTER} -m a ./b", False),
        ("npx -y a .", f"npx --script-shell={NPX_SHELL} -y a /w", True),
        ("npx tsx@4 ./a.ts", "npx tsx@4 /w/a.ts", True),
        ("python -m uv run a", None, True),
        ("node -r a ./b.js", "node -r a /w/b.js", True),
        ("node /a/npx-cli.js b", None, True),
        ("java a.Main", None, True),
        ("docker compose run a", None, True),
        ("bunx a --root=./b ../c d", "bunx a --root=/w/b /w/../c d", True),
        ("./bin/deno run ./a.ts", "/w/bin/deno run /w/a.ts", True),
        ("uv --directory ./a run ./b.py", "uv --directory /w/a run ./b.py", True),
        ("op run -- npx a", None, True),
        ("bash -lc './a --in . -v'", "bash -lc '/w/./a --in /w/. -v'", True),
        ("sh -c '. /a; cd ./b && ./c'", "sh -c '. /a; cd /w/./b && ./c'", True),
    ],
)
def test_how_each_launcher_is_started(tmp_path, given, started, neutral):
    launch = guarded(Launch(shlex.split(given), Path("/w"), {}), None, Home(tmp_path))
    assert (launch.argv, launch.cwd != Path("/w")) == (shlex.split(started or given), neutral)
