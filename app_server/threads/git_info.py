"""Noting which commit and branch a thread began on, for lists of threads."""

import os
import re
from contextlib import closing, suppress
from pathlib import Path

import anyio

from app_server.config.trust import is_in_repository
from app_server.processes.git import PATIENCE_SECONDS, ask_git
from app_server.processes.keepers import Keepers
from app_server.store import catalog
from app_server.threads.thread import LoadedThread
from protocol.threads import GitInfo

DELAY_SECONDS = 0.3  # So that it does not compete with the first request.


async def note_git_info(thread: LoadedThread) -> None:
    """A thread that closes sooner, as that of `treadle exec` may, waits for this."""
    try:
        await anyio.sleep(DELAY_SECONDS)
    finally:
        if is_in_repository(thread.settings.cwd):
            with anyio.move_on_after(PATIENCE_SECONDS, shield=True):
                await _note(thread)


async def _note(thread: LoadedThread) -> None:
    # With keepers of its own, a thread that runs no command is left with no process.
    info = None
    with closing(Keepers()) as keepers, suppress(OSError):
        info = await _read_info(keepers, thread.settings.cwd)
    if info and thread.row.git_info is None:
        catalog.update(thread.log.database, thread.log.key, git_info=info.model_dump_json())


async def _read_info(keepers: Keepers, cwd: Path) -> GitInfo | None:
    async def ask(*arguments: str) -> str | None:
        said = await ask_git(keepers, cwd, *arguments)
        return os.fsencode(said).decode(errors="replace").strip() or None

    if not (sha := await ask("rev-parse", "--verify", "--quiet", "HEAD")):
        return None
    origin = await ask("config", "--get", "remote.origin.url")
    return GitInfo(
        sha=sha,
        branch=await ask("branch", "--show-current"),
        # The URL may carry a token.
        origin_url=origin and re.sub(r"^(https?://)[^/]*@", r"\1", origin),
    )
