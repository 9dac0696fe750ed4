"""Reading what a child writes."""

from collections.abc import Awaitable, Callable

import anyio

from app_server.processes.child import Child
from app_server.processes.pipes import Reader


async def relay(
    stream: Reader,
    until: anyio.Event,
    take: Callable[[bytes], object],
    pace: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Pass on all that is written before `until`. A background job may hold the pipe for ever.

    `pace` is awaited between chunks, so that a slow consumer slows the child.
    """

    async def copy() -> None:
        async for chunk in stream:
            take(chunk)
            if pace:
                await pace()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(copy)
        await until.wait()
        tasks.cancel_scope.cancel()
    for chunk in stream.pending():
        take(chunk)


async def read_all(child: Child, stream: Reader) -> bytes:
    """The output of one of our own short commands."""
    chunks: list[bytes] = []
    await relay(stream, child.exited, chunks.append)
    return b"".join(chunks)
