"""Owners. Every task and service belongs to a scope, and ends when that scope closes."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Self, TypeVar, TypeVarTuple

import anyio
from anyio.abc import TaskGroup

from app_server.audience import Audience
from app_server.home import Home

if TYPE_CHECKING:
    from protocol.base import Wire

Service = TypeVar("Service")
Arguments = TypeVarTuple("Arguments")

log = logging.getLogger(__name__)


class Scope:
    _tasks: TaskGroup | None = None

    def __init__(self) -> None:
        self.cancelled = False
        self._services: dict[object, Any] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """Leaving cancels the scope's tasks and waits for their clean-up."""
        try:
            async with anyio.create_task_group() as self._tasks:
                if self.cancelled:
                    self.cancel()
                yield self
                self.cancel()
        finally:
            self._services.clear()

    def cancel(self) -> None:
        self.cancelled = True
        if self._tasks:
            self._tasks.cancel_scope.cancel()

    def get(self, kind: Callable[[Self], Service]) -> Service:
        """This scope's one `kind(scope)`, made on first use."""
        if kind not in self._services:
            self._services[kind] = kind(self)
        service: Service = self._services[kind]
        return service

    def spawn(self, job: Callable[[*Arguments], Awaitable[object]], *args: *Arguments) -> None:
        """Start a task. If it fails, that is logged and the scope's other tasks go on."""

        async def run() -> None:
            try:
                await job(*args)
            except Exception:
                log.exception("%r failed", job)

        assert self._tasks, "the scope is not running yet"
        self._tasks.start_soon(run)


class ServerScope(Scope):
    """Lives as long as the process."""

    def __init__(self, home: Home, overrides: Sequence[str] = ()) -> None:
        super().__init__()
        self.home = home
        self.overrides = overrides  # The `key=value` texts given with `-c`.
        self.listeners: list[Callable[[Wire], None]] = []

    def broadcast(self, notification: "Wire") -> None:
        """Tell every initialized client."""
        for emit in self.listeners:
            emit(notification)


class ThreadScope(Scope):
    """Lives while a thread is loaded."""

    def __init__(
        self,
        server: ServerScope,
        thread_id: str,
        audience: Audience,
        tell: Callable[[str], None],
        *,
        ephemeral: bool,
    ) -> None:
        super().__init__()
        self.server = server
        self.id = thread_id
        self.audience = audience
        self.tell = tell  # Stores a message that the model will see in its next request.
        self.ephemeral = ephemeral
