"""MCP on the pipes of a child that we own. Lines that are not messages are passed over."""

from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from app_server.framing import MAX_LINE_BYTES, BadLineError, LineSplitter, Oversized, decode
from app_server.mcp.errors import McpError
from app_server.processes.capture import relay
from app_server.processes.child import Child

STDERR_BYTES = 2000
# Stop waits to queue its cancellation, so the queue needs room even if the child is not reading.
MAX_UNWRITTEN = 256

Incoming = SessionMessage | Exception
Streams = tuple[MemoryObjectReceiveStream[Incoming], MemoryObjectSendStream[SessionMessage]]


@asynccontextmanager
async def pipe_transport(child: Child, ended: Callable[[McpError], None]) -> AsyncIterator[Streams]:
    """`ended` is told why, once the child's last message has been handed over."""
    deliver, incoming = anyio.create_memory_object_stream[Incoming]()
    outgoing, to_write = anyio.create_memory_object_stream[SessionMessage](MAX_UNWRITTEN)
    with deliver, incoming, outgoing, to_write:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_Listener(child, deliver, ended).run)
            tasks.start_soon(_write, child, to_write)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


async def _write(child: Child, messages: ObjectReceiveStream[SessionMessage]) -> None:
    async for each in messages:
        line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
        with suppress(anyio.BrokenResourceError):  # The listener reports the child's exit.
            await child.stdin.send(line.encode() + b"\n")


class _Listener:
    def __init__(
        self, child: Child, sink: ObjectSendStream[Incoming], ended: Callable[[McpError], None]
    ) -> None:
        self._child = child
        self._sink = sink
        self._ended = ended
        self._splitter = LineSplitter()
        self._waiting: deque[Incoming] = deque()
        self._stderr = b""

    async def run(self) -> None:
        child = self._child
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(relay, child.stderr, child.exited, self._take_stderr)
            await relay(child.stdout, child.exited, self._take, self._deliver)
        self._take(b"\n")
        stderr = self._stderr.decode(errors="replace")
        error = McpError(f"exited with status {child.returncode}", stderr=stderr)
        # The stream has no buffer, so when this is taken, all before it has been dealt with.
        self._waiting.append(error)
        await self._deliver()
        self._ended(error)

    def _take(self, chunk: bytes) -> None:
        for line in self._splitter.feed(chunk):
            if isinstance(line, Oversized):
                self._ended(McpError(f"sent a message of over {MAX_LINE_BYTES >> 20} MiB"))
            with suppress(BadLineError, ValueError):
                message = jsonrpc_message_adapter.validate_python(decode(line), by_name=False)
                self._waiting.append(SessionMessage(message))

    def _take_stderr(self, chunk: bytes) -> None:
        self._stderr = (self._stderr + chunk)[-STDERR_BYTES:]

    async def _deliver(self) -> None:
        while self._waiting:
            with suppress(anyio.BrokenResourceError):
                await self._sink.send(self._waiting[0])
            self._waiting.popleft()
