"""What a command could have written is never run by the server, which has no sandbox."""

import sys
from pathlib import Path

import app_server
from protocol.conformance.commands import execute, output_of, writable
from tests import programs


def plant(rig, name):
    """A program on PATH, in the workspace, that leaves a mark where no sandboxed one could."""
    planted = rig.write(f".venv/bin/{name}", f"#!/bin/sh\n: >{rig.outside}/ran\n")
    planted.chmod(0o755)
    rig.env["PATH"] = programs.path_with(planted.parent)


def test_a_bwrap_in_any_workspace_is_never_run(rig):
    plant(rig, "bwrap")
    elsewhere = rig.write(rig.root / "other/file", "").parent
    for cwd in (rig.workspace, elsewhere):
        thread = rig.thread(cwd=cwd, sandbox="workspace-write")
        assert execute(rig, thread, "touch made")["exitCode"] == 0
        assert rig.read(rig.outside / "ran") is None


def test_bubblewrap_loads_no_library_from_the_workspace(rig):
    """The empty entry, which `PATH=new:$PATH` leaves on an unset variable, is the folder."""
    rig.env["LD_LIBRARY_PATH"] = "/opt/cuda/lib:"
    thread = writable(rig)
    execute(rig, thread, "echo 'Loading this fails.' >libcap.so.2")
    assert output_of(rig, thread, "echo $LD_LIBRARY_PATH") == "/opt/cuda/lib:\n"


def test_the_login_shell_runs_nothing_from_the_workspace(rig):
    plant(rig, "id")
    rig.env["SHELL"] = "/bin/bash"
    rig.write(rig.user_home / ".profile", "export WHO=$(id -u)\n")
    assert output_of(rig, writable(rig), "echo $WHO").strip().isdecimal()
    assert rig.read(rig.outside / "ran") is None


def test_the_servers_own_code_is_read_only(rig):
    """It may be installed in the workspace, and imports much of itself on first need."""
    package = Path(app_server.__file__).parent
    roots = [str(package.parent), str(Path(sys.prefix).parent)]
    rig.configure(sandbox_workspace_write={"writable_roots": roots})
    folders = f"{package.parent} {package} {package.parent}/protocol {sys.prefix}"
    check = f"for each in {folders}; do test -w $each; echo $?; done"
    assert output_of(rig, writable(rig), check).split() == ["0", "1", "1", "1"]
