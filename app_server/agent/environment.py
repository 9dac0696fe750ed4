"""The message that tells the model where it works.

Most of its facts cost next to nothing, so each turn checks them and a change appends a new message.
Whether the tree is dirty takes a process and changes with every edit. It is found out only for a
message that is being written anyway, and is worded as a fact about that moment.
"""

import os
import re
import shutil
import time
from html import escape
from pathlib import Path

import anyio

from app_server.agent.prompts import tagged
from app_server.agent.turn import AgentTurn
from app_server.config.worktrees import place_of
from app_server.processes.environment import user_shell
from app_server.sandbox.environment import path_so_far
from app_server.workspace.git_state import Checkout, find_checkout, is_dirty

SMALL_INDEX_BYTES = 256 * 1024  # Some 2,500 files.
PATIENCE_SECONDS = 0.5
_STATUS_LINE = re.compile(r"\n  <git_status>.*")


async def describe_environment(turn: AgentTurn, before: str | None) -> str:
    """`before` is the model's latest message of this kind, which is returned if it still holds."""
    checkout = find_checkout(turn.spec.settings.cwd)
    facts = _facts(turn, checkout)
    if before and _STATUS_LINE.sub("", before) == _message(facts):
        return before
    has_files = "shell" not in turn.spec.toolset.withheld
    if checkout and has_files and (status := await _status(turn, checkout)):
        facts["git_status"] = f"{status} when this message was written"
    return _message(facts)


def _facts(turn: AgentTurn, checkout: Checkout | None) -> dict[str, str]:
    thread, system = turn.scope.thread, os.uname()
    path = path_so_far(thread.server.login_environment, turn.spec.config)
    return {
        "cwd": str(turn.spec.settings.cwd),
        "worktree": _worktree(turn.spec.settings.cwd),
        "shell": user_shell().rpartition("/")[2],
        "current_date": time.strftime("%Y-%m-%d")
        * turn.spec.config.include_environment_context_time,
        "os": f"{system.sysname.replace('Darwin', 'macOS')} {system.machine}",
        "rg": "installed" if shutil.which("rg", path=path) else "not found",
        "git_branch": thread.secrets.masks.apply(checkout.branch)
        if checkout
        else "(no repository)",
    }


def _worktree(cwd: Path) -> str:
    if place := place_of(cwd):
        return (
            f"{place.root} is your own copy of {place.checkout}. Change files only in the copy; "
            "they are merged back later, with no need to commit."
        )
    return ""


def _message(facts: dict[str, str]) -> str:
    lines = (f"  <{name}>{escape(x, quote=False)}</{name}>" for name, x in facts.items() if x)
    return tagged("environment_context", "\n".join(lines))


async def _status(turn: AgentTurn, checkout: Checkout) -> str:
    """No request waits for a large repository. A conversation's second one brings the answer."""
    if not checkout.index_bytes:
        return "no file was tracked"
    is_small, is_first = checkout.index_bytes <= SMALL_INDEX_BYTES, not turn.history.records
    status, answered, is_late = "", anyio.Event(), False

    async def ask() -> None:
        nonlocal status
        dirty = await is_dirty(turn.scope.thread.server.keepers, checkout.root)
        status = {True: "dirty (uncommitted changes)", False: "clean", None: ""}[dirty]
        answered.set()
        # Once the model has made a call, git may have seen that call's work.
        has_acted = not is_first or any(item.type == "call" for item in turn.history.items())
        if is_late and status and not has_acted:
            turn.conversation.tell(_message({"git_status": f"{status} before your first call"}))

    if is_small or is_first:
        turn.scope.spawn(ask)
    if is_small:
        with anyio.move_on_after(PATIENCE_SECONDS):
            await answered.wait()
    is_late = True
    return status
