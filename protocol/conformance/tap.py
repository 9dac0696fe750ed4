"""`treadle tap`: stands between a client and a server, and records what passes.

Bytes pass unchanged. Each line is on disk before it is passed on, so the file's order is the order
of cause and effect, and a crash loses nothing.
"""

import argparse
import contextlib
import json
import os
import signal
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import IO

from .transcript import Side, record

SECRET_PARAMS = ("apiKey", "accessToken")


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="treadle tap",
        usage="%(prog)s [-o FILE] -- SERVER COMMAND...",
        description="Run a server and record its conversation with the client, for "
        "`treadle conformance --transcript FILE`. Give this command to the client as its server.",
    )
    parser.add_argument("server", nargs="+", help="the command that starts the server on stdio")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: tap-TIME-PID.jsonl here"
    )
    options = parser.parse_args(argv)
    path = options.output or Path(f"tap-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.jsonl")
    try:
        server = subprocess.Popen(options.server, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except OSError as fault:
        parser.error(f"cannot start {options.server[0]}: {fault.strerror}")
    with server:
        try:
            # Private, since a conversation holds the user's code.
            file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            if stat.S_ISREG(os.fstat(file).st_mode):
                os.fchmod(file, 0o600)  # A file that was already there keeps its mode otherwise.
        except OSError as fault:
            server.kill()
            parser.error(f"cannot write {path}: {fault.strerror}")
        if not options.output:
            print(f"Recording to {path.resolve()}", file=sys.stderr)
        return _Tap(server, os.fdopen(file, "w")).run()


class _Tap:
    def __init__(self, server: subprocess.Popen[bytes], log: IO[str]) -> None:
        self._server, self._log = server, log
        self._lock = threading.Lock()
        self._began = time.monotonic()
        self._signalled = False

    def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._pass_signal)
        # Not sys.stdin, whose lock a thread that is still reading would hold at exit.
        client = os.fdopen(os.dup(0), "rb")
        upward = ("client", client, self._server.stdin)
        threading.Thread(target=self._relay, args=upward, daemon=True).start()
        assert self._server.stdout
        self._relay("server", self._server.stdout, os.fdopen(os.dup(1), "wb"))
        self._server.stdout.close()
        status = self._server.wait()
        return status if status >= 0 else 128 - status

    def _pass_signal(self, number: int, frame: object) -> None:
        self._signalled = True
        self._server.send_signal(number)

    def _relay(self, sender: Side, source: IO[bytes], sink: IO[bytes]) -> None:
        with contextlib.suppress(BrokenPipeError, ValueError), sink:
            for line in source:
                self._note(sender, _without_secrets(line.removesuffix(b"\n")))
                sink.write(line)
                sink.flush()
            # With no closing line from the server, a transcript counts as cut short.
            if not self._signalled:
                self._note(sender, None)

    def _note(self, sender: Side, line: bytes | None) -> None:
        with self._lock:
            self._log.write(record(sender, line, time.monotonic() - self._began))
            self._log.flush()


def _without_secrets(line: bytes) -> bytes:
    if not any(f'"{name}"'.encode() in line for name in SECRET_PARAMS):
        return line
    try:
        message = json.loads(line)
        for part in (message.get("params"), message.get("result")):
            for name in SECRET_PARAMS:
                if isinstance(part, dict) and isinstance(part.get(name), str):
                    part[name] = "(withheld)"
                    line = json.dumps(message).encode()
    except (ValueError, AttributeError, RecursionError):
        pass  # Not a message. It is recorded as it came, for the check to report.
    return line
