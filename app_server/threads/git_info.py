"""Noting which commit and branch a thread began on, for lists of threads."""

import os
import re
from contextlib import suppress
from pathlib import Path

import anyio

from app_server.processes.git import PATIENCE_SECONDS, ask_git
from app_server.processes.keepers import Keepers
from app_server.store import catalog
from app_server.threads.thread import LoadedThread
from app_server.workspace.git_state import find_checkout
from protocol.threads import GitInfo

DELAY_SECONDS = 0.3  # So that it does not compete with the first request.


async def note_git_info(thread: LoadedThread) -> None:
    """A thread that closes sooner, as that of `treadle exec` may, waits for this."""
    try:
        await anyio.sleep(DELAY_SECONDS)
    finally:
        with anyio.move_on_after(PATIENCE_SECONDS, shield=True), suppress(OSError):
            await _note(thread)


async def _note(thread: LoadedThread) -> None:
    checkout = find_checkout(thread.settings.cwd)
    if not (checkout and checkout.index_bytes):  # With no index, nothing has been committed.
        return
    info = await _read_info(thread.services.server.keepers, thread.settings.cwd)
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
