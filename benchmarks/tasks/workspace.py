"""A task's files, and the confinement in which a model's commands and code are run on them."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.tasks.catalog import Task
from protocol.conformance.rig import Rig

COMMAND_SECONDS = 120  # As long as Treadle gives a command.
_CHECKING = """
import glob, json, os, re, subprocess, sys
def read(path): return open(path).read()
def same(*paths): return all(read(path) == files[path] for path in paths)
def run(*arguments): return subprocess.check_output([sys.executable, *arguments], text=True).strip()
"""


def lay_out(rig: Rig, task: Task) -> None:
    """A new repository at the same path, so that the start of the prompt stays in the cache."""
    shutil.rmtree(rig.workspace)
    rig.workspace.mkdir()
    for path, text in ({"README.md": "A project.\n"} | task.files).items():
        rig.write(path, text)
    rig.git("init", "--initial-branch=main", "--template=")
    rig.git("add", ".")
    rig.git("commit", "--quiet", "-m", "Start")


def passes(rig: Rig, task: Task, answer: str) -> bool:
    source = f"{_CHECKING}\nfiles, answer = {task.files!r}, {answer!r}\n{task.check}"
    return run_confined(rig, [sys.executable, "-B", "-"], source)[0] == 0


def run_confined(rig: Rig, command: Sequence[str], stdin: str = "") -> tuple[int, str]:
    """The exit code and the output, with no network and no lasting write outside the workspace."""
    workspace = str(rig.workspace)
    sandbox = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    sandbox += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    for private in ("/tmp", Path("/var/run").resolve(), rig.env["TMPDIR"]):
        sandbox += ["--tmpfs", str(private)]
    sandbox += ["--bind", workspace, workspace, "--chdir", workspace]
    try:
        done = subprocess.run(
            [*sandbox, "--", *command],
            input=stdin.encode(errors="replace"),
            env=rig.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=COMMAND_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return 124, "The command timed out."
    return done.returncode, done.stdout.decode(errors="replace")
