"""Noting which commit and branch a thread began on, for lists of threads."""

import re
from contextlib import closing, suppress
from pathlib import Path

import anyio

from app_server.processes.capture import read_all
from app_server.processes.child import Launch, spawn
from app_server.processes.keepers import Keepers
from app_server.processes.programs import find_program
from app_server.store import catalog
from app_server.threads.thread import LoadedThread
from protocol.threads import GitInfo

DELAY_SECONDS = 0.3  # So that it does not compete with the first request.
SECONDS_PER_QUESTION = 2


async def note_git_info(thread: LoadedThread) -> None:
    await anyio.sleep(DELAY_SECONDS)
    # With keepers of its own, a thread that runs no command is left with no process.
    with closing(Keepers()) as keepers:
        info = await _ask_git(keepers, thread.settings.cwd)
    if info and thread.row.git_info is None:
        catalog.update(thread.log.database, thread.log.key, git_info=info.model_dump_json())


async def _ask_git(keepers: Keepers, cwd: Path) -> GitInfo | None:
    """Git runs outside the sandbox here, so it is asked nothing that makes it run a program."""
    if not (git := find_program("git")):
        return None

    async def ask(*arguments: str) -> str | None:
        env = {"HOME": str(Path.home())}  # A library path may lead into the workspace.
        launch = Launch([git, *arguments], cwd, env, stdin="closed", stderr="discard")
        with suppress(OSError), anyio.move_on_after(SECONDS_PER_QUESTION):
            async with spawn(keepers, launch) as child:
                output = await read_all(child, child.stdout)
            return output.decode(errors="replace").strip() or None
        return None

    if not (sha := await ask("rev-parse", "--verify", "--quiet", "HEAD")):
        return None
    origin = await ask("config", "--get", "remote.origin.url")
    return GitInfo(
        sha=sha,
        branch=await ask("branch", "--show-current"),
        # The URL may carry a token.
        origin_url=origin and re.sub(r"^(https?://)[^/]*@", r"\1", origin),
    )
