"""Noting which commit and branch a thread began on, for lists of threads."""

import re
import subprocess
from pathlib import Path

import anyio

from app_server.sandbox.access import access_for
from app_server.sandbox.programs import find_program
from app_server.store import catalog
from app_server.threads.thread import LoadedThread
from protocol.policy import WorkspaceWrite
from protocol.threads import GitInfo

SECONDS_PER_QUESTION = 1


async def note_git_info(thread: LoadedThread) -> None:
    """Waits for the first turn's end, so that it never competes with it."""
    if thread.active:
        await thread.active.ended.wait()
    # It runs outside the sandbox, so it must be no program that a command could have written, and
    # is asked nothing that makes it run one from the repository's config.
    cwd = thread.settings.cwd
    git = find_program("git", access_for(WorkspaceWrite(), cwd, thread.scope.server.home))
    info = git and await anyio.to_thread.run_sync(_ask_git, git, cwd)
    if info and thread.record.git_info is None:
        catalog.update(thread.log.database, thread.log.key, git_info=info.model_dump_json())


def _ask_git(git: str, cwd: Path) -> GitInfo | None:
    def ask(*arguments: str) -> str | None:
        try:
            done = subprocess.run(
                [git, "-C", cwd, *arguments], capture_output=True, timeout=SECONDS_PER_QUESTION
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
