"""Our ends of a child's pipes or terminal, as byte streams. Cancelling a read loses nothing."""

import errno
import os
from collections.abc import Iterator

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream

CHUNK = 65_536
LARGEST_PIPE = 1_048_576


class _End:
    def __init__(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self._fd = fd

    def fileno(self) -> int:
        if self._fd < 0:
            raise anyio.ClosedResourceError
        return self._fd

    def close(self) -> None:
        if self._fd >= 0:
            anyio.notify_closing(self._fd)
            os.close(self._fd)
            self._fd = -1

    async def aclose(self) -> None:
        self.close()


class Reader(_End, ByteReceiveStream):
    async def receive(self, max_bytes: int = CHUNK) -> bytes:
        while True:
            # Waiting first, even when bytes are ready, keeps a flood from starving other tasks.
            await anyio.wait_readable(self.fileno())
            chunk = self._read(max_bytes)
            if chunk:
                return chunk
            if chunk is not None:
                raise anyio.EndOfStream

    def pending(self) -> Iterator[bytes]:
        """What has been written so far. It ends even if a writer keeps going."""
        left = LARGEST_PIPE
        while left > 0 and (chunk := self._read(CHUNK)):
            left -= len(chunk)
            yield chunk

    def _read(self, size: int) -> bytes | None:
        try:
            return os.read(self.fileno(), size)
        except BlockingIOError:
            return None
        except OSError as error:
            if error.errno == errno.EIO:  # A terminal's way of saying that it has ended.
                return b""
            raise


class Writer(_End, ByteSendStream):
    def __init__(self, fd: int) -> None:
        super().__init__(fd)
        self._one_at_a_time = anyio.Lock(fast_acquire=True)

    async def send(self, item: bytes) -> None:
        """Write all of `item`, unmixed with other tasks' writes."""
        rest = memoryview(item)
        async with self._one_at_a_time:
            while rest:
                try:
                    rest = rest[os.write(self.fileno(), rest) :]
                except BlockingIOError:
                    await anyio.wait_writable(self.fileno())
                except OSError as error:
                    raise anyio.BrokenResourceError from error
