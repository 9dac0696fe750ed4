"""The message that tells the model where it works.

Most of its facts cost next to nothing, so each turn checks them and a change appends a new message.
Whether the tree is dirty takes a process and changes with every edit. It is found out only for a
message that is being written anyway, and is worded as a fact about that moment.
"""

import os
import re
import shutil
import time
from collections.abc import Mapping
from html import escape
from pathlib import Path

import anyio

from app_server.agent.history import Record, Topic
from app_server.agent.prompts import tagged
from app_server.agent.tool_context import tool_context
from app_server.agent.turn import AgentTurn
from app_server.config.worktrees import place_of
from app_server.model.items import Message
from app_server.processes.environment import user_shell
from app_server.sandbox.environment import path_so_far
from app_server.workspace.git_state import Checkout, find_checkout, is_dirty

SMALL_INDEX_BYTES = 256 * 1024  # Some 2,500 files.
PATIENCE_SECONDS = 0.5
_PASSING_FACTS = re.compile(r"\n  <(git_status|files)>.*")


class Environment:
    """The message in the making. Git works on its answer while the request is put together."""

    def __init__(self, turn: AgentTurn) -> None:
        self._turn = turn
        self._facts: dict[str, str] = {}
        self._unchanged = ""  # The model's latest message of this kind, if it still holds.
        self._deadline: float | None = None  # Set while the message waits for git.
        self._running, self._answered = anyio.Event(), anyio.Event()

    async def begin(self, told: Mapping[Topic, Record]) -> "Environment":
        """No request waits for a large repository. A conversation's second one has the answer."""
        turn = self._turn
        if not turn.spec.config.include_environment_context:
            return self
        checkout = find_checkout(turn.spec.settings.cwd)
        self._facts = _facts(turn, checkout)
        latest = told.get("environment")
        before = latest.item.text if latest and isinstance(latest.item, Message) else ""
        if _PASSING_FACTS.sub("", before) == _message(self._facts):
            self._unchanged = before
        elif checkout and "shell" not in turn.spec.toolset.withheld:
            await self._launch_git(checkout)
        return self

    async def text(self) -> str:
        """It is empty if the model is to be told nothing."""
        if self._deadline:
            with anyio.CancelScope(deadline=self._deadline):
                await self._answered.wait()
            self._deadline = None
        if self._unchanged or not self._facts:
            return self._unchanged
        return _message(self._facts | {"files": await self._files()})

    async def _files(self) -> str:
        """For a small model, which would guess their names and not look."""
        turn = self._turn
        if not turn.endpoint.dialect.is_guided or "shell" in turn.spec.toolset.withheld:
            return ""
        from app_server.tools.file_calls.names import list_files

        return await list_files(tool_context(turn))

    async def _launch_git(self, checkout: Checkout) -> None:
        turn, is_first = self._turn, not self._turn.history.records
        if not checkout.index_bytes:
            self._facts["git_status"] = "no file was tracked when this message was written"
        elif checkout.index_bytes <= SMALL_INDEX_BYTES:
            self._deadline = anyio.current_time() + PATIENCE_SECONDS
            turn.scope.spawn(self._ask_git, checkout.root, is_first)
            with anyio.CancelScope(deadline=self._deadline):
                await self._running.wait()
        elif is_first:
            turn.scope.spawn(self._ask_git, checkout.root, is_first)

    async def _ask_git(self, root: str, is_first: bool) -> None:
        turn = self._turn
        dirty = await is_dirty(turn.scope.thread.server.keepers, root, self._running)
        self._running.set()
        self._answered.set()
        if dirty is None:
            return
        status = "dirty (uncommitted changes)" if dirty else "clean"
        if self._deadline:
            self._facts["git_status"] = f"{status} when this message was written"
        # Once the model has made a call, git may have seen that call's work.
        elif is_first and not any(item.type == "call" for item in turn.history.items()):
            turn.conversation.tell(_message({"git_status": f"{status} before your first call"}))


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
