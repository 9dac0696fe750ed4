"""Accepting connections, and joining two of them."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

import anyio
from anyio.abc import ByteStream, SocketStream

from app_server.scope import Scope

MOST_CONNECTIONS = 200  # For one listener, so that a command cannot use up our descriptors.
BROKEN = (
    OSError,
    ValueError,
    anyio.BrokenResourceError,
    anyio.ClosedResourceError,
    anyio.EndOfStream,
)

Handler = Callable[[ByteStream], Awaitable[None]]


def listen(unbound: socket.socket, port: int) -> socket.socket:
    """On loopback. If that fails, the socket is closed."""
    try:
        unbound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        unbound.bind(("127.0.0.1" if unbound.family == socket.AF_INET else "::1", port))
        unbound.listen(socket.SOMAXCONN)
    except OSError:
        unbound.close()
        raise
    return unbound


@contextmanager
def serving(owner: Scope, listening: socket.socket, handle: Handler) -> Iterator[None]:
    """Takes over the socket. Leaving closes it at once, and ends its connections."""
    loop, connections = asyncio.get_running_loop(), set[anyio.CancelScope]()

    async def attend(accepted: socket.socket, life: anyio.CancelScope) -> None:
        try:
            with accepted, life:
                async with await SocketStream.from_socket(accepted) as client:
                    await handle(client)
        except* BROKEN:
            pass
        finally:
            connections.discard(life)
            if listening.fileno() >= 0:
                loop.add_reader(listening, accept)

    def accept() -> None:
        if len(connections) >= MOST_CONNECTIONS or owner.cancelled:
            loop.remove_reader(listening)
            return
        with suppress(OSError):
            accepted = listening.accept()[0]
            connections.add(life := anyio.CancelScope())
            owner.spawn(attend, accepted, life)

    with listening:
        listening.setblocking(False)
        loop.add_reader(listening, accept)
        try:
            yield
        finally:
            loop.remove_reader(listening)
            for life in connections:
                life.cancel()


def forward(connect: Callable[[], Awaitable[ByteStream]]) -> Handler:
    async def handle(client: ByteStream) -> None:
        async with await connect() as server:
            await join(client, server)

    return handle


async def join(one: ByteStream, other: ByteStream) -> None:
    async def pour(source: ByteStream, sink: ByteStream) -> None:
        async for chunk in source:
            await sink.send(chunk)
        with suppress(NotImplementedError):  # TLS cannot close one direction.
            await sink.send_eof()

    async with anyio.create_task_group() as directions:
        directions.start_soon(pour, one, other)
        await pour(other, one)
