"""A child for code that runs in a worker thread, and so uses ordinary blocking files."""

import os
import selectors
import socket
from contextlib import ExitStack, suppress
from typing import NamedTuple

from app_server.processes.child import KILLED, RECEIPT_SECONDS, Launch
from app_server.processes.keepers import Keepers
from app_server.processes.pipes import CHUNK


class Ended(NamedTuple):
    code: int
    stdout: bytes
    stderr: bytes


class BlockingChild:
    """Its three streams are pipes, and it has no sandbox. The caller must call `finish`."""

    def __init__(self, keepers: Keepers, launch: Launch) -> None:
        self._launch = launch
        with ExitStack() as ours, ExitStack() as theirs:
            line, far_end = socket.socketpair()
            self._line = ours.enter_context(line)
            theirs.enter_context(far_end)
            (inputs, stdin), (stdout, output), (stderr, errors) = (os.pipe() for _ in range(3))
            for fd in (inputs, output, errors):
                theirs.callback(os.close, fd)
            self.stdin = ours.enter_context(open(stdin, "wb"))
            self.stdout = ours.enter_context(open(stdout, "rb"))
            self._stderr = ours.enter_context(open(stderr, "rb"))
            keepers.request([far_end.fileno(), inputs, output, errors])
            with selectors.DefaultSelector() as receipt:  # Awaited for the reason given in `spawn`.
                receipt.register(line, selectors.EVENT_READ)
                receipt.select(RECEIPT_SECONDS)
            line.sendall(launch.order())
            self._ours = ours.pop_all()

    def finish(self, feed: bytes = b"") -> Ended:
        """Send the last input, and wait for the end. Raises `OSError` if it never started."""
        with self._ours:
            with suppress(BrokenPipeError), self.stdin:  # Its exit code and stderr will say why.
                self.stdin.write(feed)
            stdout, stderr = self._read_to_the_end()
            with self._line.makefile() as reports:
                for report in reports:
                    match report.split():
                        case "failed", number, step:
                            raise self._launch.failure(int(number), step)
                        case "exited", code:
                            return Ended(int(code), stdout, stderr)
        return Ended(KILLED, stdout, stderr)

    def _read_to_the_end(self) -> tuple[bytes, bytes]:
        outputs = bytearray(), bytearray()
        with selectors.DefaultSelector() as streams:
            for stream, output in zip((self.stdout, self._stderr), outputs, strict=True):
                streams.register(stream, selectors.EVENT_READ, output)
            while streams.get_map():
                for ready, _ in streams.select():
                    if chunk := os.read(ready.fd, CHUNK):
                        ready.data.extend(chunk)
                    else:
                        streams.unregister(ready.fd)
        return bytes(outputs[0]), bytes(outputs[1])
