"""The protocol on standard input and output, which nothing else may then touch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

READ_BYTES = 256 * 1024


class Stdio:
    def __init__(self, source: int, sink: int) -> None:
        self._source = source
        self._sink = sink

    async def receive(self) -> bytes:
        # Trying before waiting also serves a plain file, which cannot be waited for.
        await anyio.lowlevel.checkpoint()
        while True:
            try:
                return os.read(self._source, READ_BYTES)
            except BlockingIOError:
                await anyio.wait_readable(self._source)
            except OSError:
                return b""

    async def send(self, lines: list[bytes]) -> None:
        rest = memoryview(b"".join(lines))
        while rest:
            try:
                rest = rest[os.write(self._sink, rest) :]
            except BlockingIOError:
                await anyio.wait_writable(self._sink)


@contextmanager
def claim_stdio() -> Iterator[Stdio]:
    """Move the pipes to private descriptors, out of reach of a stray print and of any child."""
    ends = os.dup(0), os.dup(1)
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    os.close(null)
    blocking = [os.get_blocking(end) for end in ends]
    for end in ends:
        os.set_blocking(end, False)
    try:
        yield Stdio(*ends)
    finally:
        # The mode is shared with whoever else holds a terminal.
        for end, mode in zip(ends, blocking, strict=True):
            os.set_blocking(end, mode)
