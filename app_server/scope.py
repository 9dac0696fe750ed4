"""Owners. Every task and resource belongs to a scope, and ends when that scope closes.

A scope here knows no service. `services/` adds those, as members that can be listed.
"""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from inspect import isawaitable
from typing import TYPE_CHECKING, Self, TypeVarTuple

import anyio
from anyio.abc import TaskGroup

from app_server.home import Home

if TYPE_CHECKING:
    from protocol.base import Wire
    from protocol.threads import ThreadSource

Arguments = TypeVarTuple("Arguments")
CloseHook = Callable[[], Awaitable[None] | None]

log = logging.getLogger(__name__)


class Scope:
    def __init__(self) -> None:
        self.cancelled = False
        self._tasks: TaskGroup | None = None
        self._close_hooks: list[CloseHook] = []

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """Leaving cancels the scope's tasks, waits for them, and then runs the close hooks."""
        try:
            async with anyio.create_task_group() as self._tasks:
                if self.cancelled:
                    self.cancel()
                yield self
                self.cancel()
        finally:
            if self._close_hooks:
                with anyio.CancelScope(shield=True):
                    await self._close()

    async def run_until_cancelled(self, on_start: Callable[[], None]) -> None:
        """For a scope whose life no block of code spans."""
        try:
            async with self.running():
                on_start()
                await anyio.sleep_forever()
        finally:
            self.cancelled = True

    def cancel(self) -> None:
        self.cancelled = True
        if self._tasks:
            self._tasks.cancel_scope.cancel()

    def spawn(self, job: Callable[[*Arguments], Awaitable[object]], *args: *Arguments) -> None:
        """Start a task. If it fails, that is logged and the scope's other tasks go on."""

        async def run() -> None:
            try:
                await job(*args)
            except Exception:
                log.exception("%r failed", job)

        assert self._tasks, "the scope is not running yet"
        self._tasks.start_soon(run)

    def on_close(self, hook: CloseHook) -> None:
        """Hooks run newest first, so a service closes before those that it was built on."""
        self._close_hooks.append(hook)

    async def _close(self) -> None:
        while self._close_hooks:
            hook = self._close_hooks.pop()
            try:
                if isawaitable(closing := hook()):
                    await closing
            except Exception:
                log.exception("%r failed", hook)


class ServerScope(Scope):
    """Lives as long as the process."""

    def __init__(self, home: Home, overrides: Sequence[str] = ()) -> None:
        super().__init__()
        self.home = home
        self.overrides = overrides  # The `key=value` texts given with `-c`.
        self.thread_source: ThreadSource = "vscode"  # That of the threads which it creates.
        self.listeners: list[Callable[[Wire], None]] = []

    def broadcast(self, notification: "Wire") -> None:
        """Tell every initialized client."""
        for emit in self.listeners:
            emit(notification)
