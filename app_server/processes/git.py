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
    if not (git := find_program("git")):
        return ""
    # A library path may lead into the workspace. With no protocol, a partial clone fetches nothing.
    env = {"HOME": str(Path.home()), "GIT_ALLOW_PROTOCOL": ""}
    launch = Launch([git, *arguments], Path(cwd), env, stdin="closed", stderr="discard")
    with anyio.move_on_after(PATIENCE_SECONDS):
        async with spawn(keepers, launch) as child:
            return os.fsdecode(await read_all(child, child.stdout))
    raise TimeoutError("git did not answer")
