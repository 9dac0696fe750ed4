"""Noting which commit and branch a thread began on, for lists of threads."""

import re
import subprocess
from pathlib import Path

import anyio

from app_server.processes.programs import find_program
from app_server.store import catalog
from app_server.threads.thread import LoadedThread
from protocol.threads import GitInfo

SECONDS_PER_QUESTION = 1


async def note_git_info(thread: LoadedThread) -> None:
    """Waits for the first turn's end, so that it never competes with it."""
    if thread.active:
        await thread.active.ended.wait()
    info = await anyio.to_thread.run_sync(_ask_git, thread.settings.cwd)
    if info and thread.record.git_info is None:
        catalog.update(thread.log.database, thread.log.key, git_info=info.model_dump_json())


def _ask_git(cwd: Path) -> GitInfo | None:
    """Git runs outside the sandbox here, so it is asked nothing that makes it run a program."""
    if not (git := find_program("git")):
        return None

    def ask(*arguments: str) -> str | None:
        try:
            done = subprocess.run(
                [git, "-C", cwd, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env={"HOME": str(Path.home())},  # A library path may lead into the workspace.
                timeout=SECONDS_PER_QUESTION,
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
        return done.stdout.decode(errors="replace").strip() or None

    if not (sha := ask("rev-parse", "--verify", "--quiet", "HEAD")):
        return None
    origin = ask("config", "--get", "remote.origin.url")
    return GitInfo(
        sha=sha,
        branch=ask("branch", "--show-current"),
        # The URL may carry a token.
        origin_url=origin and re.sub(r"^(https?://)[^/]*@", r"\1", origin),
    )
