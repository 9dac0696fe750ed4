"""Asking git about a repository. It has no sandbox, so ask nothing that runs a program."""

import os
from pathlib import Path

import anyio

from app_server.processes.capture import read_all
from app_server.processes.child import Launch, spawn
from app_server.processes.keepers import Keepers
from app_server.processes.programs import find_program

PATIENCE_SECONDS = 5


async def ask_git(keepers: Keepers, cwd: Path | str, *arguments: str) -> str:
    """What it prints, which is nothing if it is missing. Raises `OSError` if it gives no answer."""
    git = find_program("git")
    return await _output(keepers, cwd, [git, *arguments], anyio.Event()) if git else ""


async def ask_git_by_script(keepers: Keepers, cwd: str, script: str, running: anyio.Event) -> str:
    """Likewise, for a shell script that has git as `$0`. One launch is much quicker than two."""
    git = find_program("git")
    return await _output(keepers, cwd, ["/bin/sh", "-c", script, git], running) if git else ""


async def _output(keepers: Keepers, cwd: Path | str, argv: list[str], running: anyio.Event) -> str:
    # A library path may lead into the workspace. With no protocol, a partial clone fetches nothing.
    env = {"HOME": str(Path.home()), "GIT_ALLOW_PROTOCOL": ""}
    launch = Launch(argv, Path(cwd), env, stdin="closed", stderr="discard")
    with anyio.move_on_after(PATIENCE_SECONDS):
        async with spawn(keepers, launch) as child:
            running.set()
            return os.fsdecode(await read_all(child, child.stdout))
    raise TimeoutError("git did not answer")
