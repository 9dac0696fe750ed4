"""The protocol between a client and a server that share a process."""

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream


class Pipe(ByteReceiveStream, ByteSendStream):
    """One direction. It holds one write, so a reader that stops holds the writer back."""

    def __init__(self) -> None:
        self._sink, self._source = anyio.create_memory_object_stream[bytes](1)

    async def send(self, item: bytes) -> None:
        await self._sink.send(item)

    async def receive(self, max_bytes: int = 65536) -> bytes:
        return await self._source.receive()

    async def aclose(self) -> None:
        self._sink.close()
        self._source.close()


class MemoryTransport:
    def __init__(self) -> None:
        self.to_server, self.to_client = Pipe(), Pipe()

    async def receive(self) -> bytes:
        return await self.to_server.receive()

    async def send(self, lines: list[bytes]) -> None:
        try:
            await self.to_client.send(b"".join(lines))
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            raise BrokenPipeError from None
