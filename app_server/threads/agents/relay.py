"""What the clients of the user's thread learn of a sub-agent's turn.

They are never sent its turn or its messages, which one that knows nothing of sub-agents could take
for its own. Its patches, hooks, warnings and questions reach them as part of the user's turn, in
a form that every client already handles. To see the rest, a client resumes the sub-agent's thread.
"""

from contextlib import ExitStack
from typing import Any

from app_server.audience import Reply
from app_server.thread_scope import TurnScope
from protocol.base import Wire
from protocol.hooks import HookCompletedNotification, HookStartedNotification
from protocol.items import (
    CommandExecutionItem,
    CommandExecutionOutputDeltaNotification,
    ItemCompletedNotification,
    ItemStartedNotification,
    ThreadItem,
)
from protocol.turns import WarningNotification


class Relay:
    def __init__(self, root: TurnScope, agent_id: str, name: str, *, shows_patches: bool) -> None:
        self._root = root
        self._agent_id = agent_id
        self._name = name
        self._shows_patches = shows_patches
        self._open: dict[str, ThreadItem] = {}  # The sub-agent's own, by id.
        self._copies: dict[str, tuple[ThreadItem, ExitStack]] = {}

    @property
    def extensions(self) -> frozenset[str]:
        return self._root.thread.audience.extensions

    async def drain(self) -> None:
        await self._root.drain()

    def emit(self, notification: Wire) -> None:
        match notification:
            case ItemStartedNotification(item=item):
                self._open[item.id] = item
                if item.type == "fileChange" and self._shows_patches:
                    self._show(item.id)
            case ItemCompletedNotification(item=item):
                self._open.pop(item.id, None)
                self._complete(item)
            case CommandExecutionOutputDeltaNotification(item_id=item_id) if (
                item_id in self._copies
            ):
                self._root.emit(self._readdressed(notification))
            case HookStartedNotification(run=run) | HookCompletedNotification(run=run):
                copy = run.model_copy(update={"id": self._id_for(run.id)})
                self._root.emit(self._readdressed(notification.model_copy(update={"run": copy})))
            case WarningNotification(message=message):
                self._root.thread.warn(f"Sub-agent {self._name}: {message}")

    async def ask(self, params: Wire, reply: type[Reply]) -> Reply:
        members = dict(params)
        # One with an `approval_id` is about a command whose output has already begun.
        if not members.get("approval_id"):
            self._show(members.get("item_id") or members.get("call_id") or "")
        params, who = self._readdressed(params), f"Sub-agent {self._name} asks."
        for name in members.keys() & {"reason", "message"}:
            params = params.model_copy(update={name: f"{who} {members[name] or ''}".strip()})
        return await self._root.ask(params, reply)

    def _show(self, item_id: str) -> None:
        """Start a copy of an open item in the user's turn, since clients ask about it by its id."""
        if item_id in self._open and item_id not in self._copies:
            copy, block = self._copy_of(self._open[item_id]), ExitStack()
            block.enter_context(self._root.item(copy))
            self._copies[item_id] = copy, block

    def _complete(self, item: ThreadItem) -> None:
        if item.id in self._copies:
            copy, block = self._copies.pop(item.id)
            with block:
                for name, value in self._copy_of(item):
                    setattr(copy, name, value)

    def _copy_of(self, item: ThreadItem) -> ThreadItem:
        copy = item.model_copy(update={"id": self._id_for(item.id)})
        if isinstance(copy, CommandExecutionItem):
            copy.process_id = None  # It is no terminal of the user's thread.
        return copy

    def _readdressed(self, message: Wire) -> Wire:
        members = dict(message)
        address: dict[str, Any] = {"thread_id": self._root.thread.id, "turn_id": self._root.id}
        address |= {x: self._id_for(members[x]) for x in ("item_id", "call_id") if members.get(x)}
        return message.model_copy(update={x: address[x] for x in address.keys() & members.keys()})

    def _id_for(self, item_id: str) -> str:
        """Some servers number calls from zero, so two agents may have the same id."""
        return f"{self._agent_id}:{item_id}"
