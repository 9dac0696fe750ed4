"""A typed asynchronous client.

    async with launch(["treadle", "app-server"]) as client:
        await client.request(InitializeParams(client_info=...), InitializeResponse)
        ...
        async for event in client:
            match event.params: ...

It has no task of its own: whichever caller is waiting does the reading. So any number of tasks may
use it at once, and a client that stops taking events holds the server back instead of growing.
"""

import json
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Any, NamedTuple, Self, TypeVar

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream
from anyio.streams.buffered import BufferedByteReceiveStream
from pydantic import ValidationError

from protocol.base import Wire
from protocol.errors import RpcError
from protocol.methods import SERVER_NOTIFICATIONS, SERVER_REQUESTS, method_of

Response = TypeVar("Response", bound=Wire)

MAX_LINE_BYTES = 1 << 30
EXIT_SECONDS = 5


class DisconnectedError(Exception):
    """The server has gone, or is not speaking the protocol."""


class Event(NamedTuple):
    """A notification, or with an `id` a request, which must get an `answer` or be `refuse`d."""

    method: str
    id: int | str | None
    params: Wire | None  # None if the method or the shape is one that these types do not know.
    raw: Any


class Client:
    def __init__(self, incoming: ByteReceiveStream, outgoing: ByteSendStream) -> None:
        self._incoming = BufferedByteReceiveStream(incoming)
        self._outgoing = outgoing
        self._writing = anyio.Lock()
        self._line_read: anyio.Event | None = None  # Present while some task is reading.
        self._ids = count(1)
        self._replies: dict[int, dict[str, Any] | None] = {}
        self._events: deque[Event] = deque()

    async def request(self, params: Wire, response: type[Response]) -> Response:
        """Call the method that takes these params. An error reply is raised as `RpcError`."""
        request_id = next(self._ids)
        self._replies[request_id] = None
        try:
            method, _ = method_of(type(params))
            await self._send({"id": request_id, "method": method}, "params", params)
            await self._read_until(lambda: self._replies[request_id])
        finally:
            reply = self._replies.pop(request_id) or {}
        if error := reply.get("error"):
            raise RpcError(error["message"], error["code"], error.get("data"))
        return response.model_validate(reply["result"])

    async def answer(self, request: Event, result: Wire) -> None:
        await self._send({"id": request.id}, "result", result)

    async def refuse(self, request: Event, error: RpcError) -> None:
        body = {"code": error.code, "message": error.message}
        await self._write({"id": request.id, "error": body})

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        """Events never just end: when the server goes, this raises `DisconnectedError`."""
        await self._read_until(lambda: self._events)
        return self._events.popleft()

    async def _send(self, envelope: dict[str, Any], member: str, body: Wire) -> None:
        await self._write(envelope | {member: body.model_dump(exclude=_unsaid(body))})

    async def _write(self, message: dict[str, Any]) -> None:
        line = json.dumps(message, ensure_ascii=False).encode(errors="replace")
        try:
            async with self._writing:
                await self._outgoing.send(line + b"\n")
        except (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
            raise DisconnectedError("the server has stopped reading") from None

    async def _read_until(self, done: Callable[[], object]) -> None:
        while not done():
            if self._line_read:
                await self._line_read.wait()
                continue
            self._line_read = line_read = anyio.Event()
            try:
                self._take(await self._incoming.receive_until(b"\n", MAX_LINE_BYTES))
            except (anyio.IncompleteRead, anyio.BrokenResourceError, anyio.DelimiterNotFound):
                raise DisconnectedError("the server has closed the connection") from None
            finally:
                self._line_read = None
                line_read.set()

    def _take(self, line: bytes) -> None:
        try:
            message = json.loads(line)
            method, message_id = message.get("method"), message.get("id")
        except (ValueError, AttributeError):
            raise DisconnectedError(f"the server sent a stray line: {line[:80]!r}") from None
        if method is not None:
            raw = message.get("params")
            self._events.append(Event(method, message_id, _typed(method, raw), raw))
        elif message_id in self._replies:
            self._replies[message_id] = message
        elif message_id is None and "error" in message:
            # Nothing says which request it was, so that one would otherwise wait for ever.
            raise DisconnectedError(f"the server could not read a request: {message['error']}")


def _unsaid(body: Wire) -> dict[str, Any]:
    """The nulls that are only defaults. They are not sent, since a null can mean "clear this"."""
    return {
        name: True if value is None else _unsaid(value)
        for name, value in body
        if isinstance(value, Wire) or (value is None and name not in body.model_fields_set)
    }


def _typed(method: str, raw: Any) -> Wire | None:
    with suppress(ValidationError):
        if method in SERVER_NOTIFICATIONS:
            return SERVER_NOTIFICATIONS[method].notification.model_validate(raw)
        if method in SERVER_REQUESTS:
            return SERVER_REQUESTS[method].params.model_validate(raw)
    return None


@asynccontextmanager
async def launch(
    command: Sequence[str], env: Mapping[str, str] | None = None
) -> AsyncIterator[Client]:
    """Run a server as a child, and end it on leaving.

    It gets a session of its own, so that Ctrl-C on the terminal is the client's to interpret.
    """
    process = await anyio.open_process(command, env=env, stderr=None, start_new_session=True)
    assert process.stdin
    assert process.stdout
    try:
        yield Client(process.stdout, process.stdin)
    finally:
        with anyio.move_on_after(EXIT_SECONDS, shield=True):
            with suppress(anyio.BrokenResourceError, OSError):
                await process.stdin.aclose()
            with suppress(anyio.BrokenResourceError):
                async for _ in process.stdout:  # It cannot finish while its output is blocked.
                    pass
            await process.wait()
        with anyio.CancelScope(shield=True):
            if process.returncode is None:
                process.kill()
            await process.aclose()
