"""The queue of lines for one client, and its only writer.

Queueing never waits, so clean-up code can always send. The bound is kept by the producers: each
awaits `drain` before it makes more, so a client that stops reading stops them.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio

from app_server.rpc.transport import Transport

HIGH_WATER_BYTES = 128 * 1024
FLUSH_SECONDS = 1


class Outbox:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._lines: list[bytes] = []
        self._unsent = 0
        self._queued = anyio.Event()
        self._progress = anyio.Event()
        self.closed = anyio.Event()

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Write for the length of the block, then give what is left a moment to go."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._write)
            yield
            with anyio.move_on_after(FLUSH_SECONDS):
                await self.drain(down_to=0)
            tasks.cancel_scope.cancel()

    def put(self, line: bytes) -> None:
        if self.closed.is_set():
            return
        if not self._lines:
            self._queued.set()
        self._lines.append(line)
        self._unsent += len(line)

    async def drain(self, down_to: int = HIGH_WATER_BYTES) -> None:
        while self._unsent > down_to:
            await self._progress.wait()

    async def _write(self) -> None:
        try:
            with suppress(OSError):
                while True:
                    await self._queued.wait()
                    lines, self._lines, self._queued = self._lines, [], anyio.Event()
                    size = self._unsent
                    await self._transport.send(lines)
                    self._unsent -= size
                    self._progress.set()
                    self._progress = anyio.Event()
        finally:
            self._lines, self._unsent = [], 0
            self.closed.set()
            self._progress.set()
