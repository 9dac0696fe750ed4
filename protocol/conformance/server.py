"""A server under test: a child process, driven synchronously over its pipes.

Every line in either direction goes into the transcript. Every wait is for a condition, and ends
at once, with the cause, if the server exits.
"""

import contextlib
import fcntl
import itertools
import json
import os
import signal
import subprocess
import sys
import termios
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .expect import PATIENCE, Json, MismatchError, eventually, expect, matches, printable, show
from .transcript import Message, Transcript

Answer = Json | Callable[[Json], Json]
Launch = Callable[..., subprocess.Popen[bytes]]


class Server:
    def __init__(
        self,
        command: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        stderr: Path,
        launch: Launch = subprocess.Popen,
    ) -> None:
        self.transcript = Transcript()
        self.initialized: Json = {}  # the result of `initialize`
        self.answers: dict[str, Answer] = {}  # by method: a result, or a function of the params
        self.faults: list[Exception] = []  # what such a function raised
        self.reading = threading.Event()  # clear it to play a client that stops reading
        self.reading.set()
        self.before_sending: Callable[[Message], None] | None = None  # may raise, to forbid it
        self._stderr = stderr
        self._ids = itertools.count(1)
        self._taken: set[int] = set()
        self._changed, self._writing = threading.Condition(), threading.Lock()
        self._ended = False
        pipe = subprocess.PIPE
        with stderr.open("wb") as log:
            self.process = launch(
                command, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=log, process_group=0
            )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def stderr(self) -> str:
        return self._stderr.read_text(errors="replace")

    def initialize(self, **capabilities: Any) -> Json:
        client = {"name": "conformance", "title": "Conformance kit", "version": "1.0.0"}
        capabilities = {"experimentalApi": True, **capabilities}
        self.initialized = self.request("initialize", clientInfo=client, capabilities=capabilities)
        self.notify("initialized")
        return self.initialized

    def begin_again(self) -> None:
        """Forget all but the handshake, so that another scenario can use this server."""
        with self._changed:
            hello = self.transcript.messages[0]
            self.transcript = Transcript(self.transcript.messages[: self.reply_to(hello).index + 1])
            self.answers, self._taken = {}, set()

    def request(self, method: str, /, **params: Any) -> Json:
        """Make a request that must succeed, and return its result."""
        reply = self.reply_to(self.post(method, **params)).data
        expect("result" in reply, f"a result from {method}", reply)
        result: Json = reply["result"]
        return result

    def refusal(self, method: str, /, **params: Any) -> Json:
        """Make a request that must fail, and return its error."""
        reply = self.reply_to(self.post(method, **params)).data
        expect("error" in reply, f"an error from {method}", reply)
        error: Json = reply["error"]
        return error

    def post(self, method: str, /, **params: Any) -> Message:
        """Send a request without waiting for its reply."""
        return self.send({"id": next(self._ids), "method": method, "params": params})

    def notify(self, method: str, /, **params: Any) -> None:
        self.send({"method": method, "params": params} if params else {"method": method})

    def answer(self, request: Message, result: object) -> Message:
        self._taken.add(request.index)
        return self.send({"id": request.id, "result": result})

    def decide(self, decision: object) -> None:
        """Answer every command and file-change approval with this decision from now on."""
        for kind in ("commandExecution", "fileChange"):
            self.answers[f"item/{kind}/requestApproval"] = {"decision": decision}

    def send(self, message: object) -> Message:
        """Send any JSON value as a line. Paths are sent as text."""
        return self.send_line(json.dumps(message, default=os.fspath).encode())

    def send_line(self, line: bytes, piece: int = 1 << 30) -> Message:
        """Send any bytes and a line feed, in writes of at most `piece` bytes."""
        if self.before_sending:
            self.before_sending(Message(0, "client", line, 0))
        with self._writing:
            with self._changed:
                message = self.transcript.add("client", line, time.monotonic())
            data = line + b"\n"
            for start in range(0, len(data), piece):
                self._write(data[start : start + piece])
        return message

    def write(self, data: bytes) -> None:
        """Write bytes that the transcript does not see."""
        if self.before_sending:
            self.before_sending(Message(0, "client", b"", 0))
        self._write(data)

    def _write(self, data: bytes) -> None:
        assert self.process.stdin
        try:
            self.process.stdin.write(data)
            self.process.stdin.flush()
        except (OSError, ValueError):
            raise MismatchError("a server that reads its input", self._epitaph()) from None

    def reply_to(self, request: Message) -> Message:
        what = f"a reply to {request.method}"
        return self.wait_until(lambda m: m.is_reply and m.id == request.id, what, request.index)

    def wait(self, method: str, /, **params: Any) -> Message:
        """The first message with this method and such params that `wait` has not yet returned."""
        return self.take(method, params)

    def take(self, method: str, params: Json, start: int = 0, thread: str | None = None) -> Message:
        """As `wait`, from line `start`; given a thread, only within its current turn."""
        what = f"{method} with {show(params)}"

        def wanted(message: Message) -> bool:
            if thread and message.params.get("threadId") != thread:
                return False
            if message.method == method and message.index not in self._taken:
                return matches(message.params, params)
            if thread and message.method == "turn/completed":
                raise MismatchError(what, f"the turn ended first: {show(message.params['turn'])}")
            return False

        found = self.wait_until(wanted, what, start)
        self._taken.add(found.index)
        return found

    def is_attended(self, request: Message) -> bool:
        """Whether a server's request has a standing answer, or was returned by a wait."""
        return request.method in self.answers or request.index in self._taken

    def wait_until(self, wanted: Callable[[Message], object], what: str, start: int = 0) -> Message:
        """The server's first message from line `start` on, past or future, that is `wanted`."""
        messages, deadline = self.transcript.messages, time.monotonic() + PATIENCE
        for index in itertools.count(start):
            with self._changed:
                while index >= len(messages) and not self._ended and not self.faults:
                    if not self._changed.wait(deadline - time.monotonic()):
                        raise MismatchError(what, f"none came in {PATIENCE:g} s")
            if self.faults:
                raise MismatchError(what, str(self.faults[0])) from self.faults[0]
            if index >= len(messages):
                break
            if messages[index].sender == "server" and wanted(messages[index]):
                return messages[index]
        raise MismatchError(what, self._epitaph())

    def wait_output_blocked(self) -> None:
        """With `reading` cleared, wait until the server's output has backed up in the pipe."""
        assert self.process.stdout
        pipe, sizes = self.process.stdout.fileno(), [0]

        def settled() -> bool:
            unread = fcntl.ioctl(pipe, termios.FIONREAD, bytes(4))
            sizes.append(int.from_bytes(unread, sys.byteorder))
            return sizes[-1] > 0 and sizes[-10:] == [sizes[-1]] * 10

        eventually(settled, "output that backs up")

    def close(self) -> int:
        """Close the server's input, as a client that quits does, and return its exit status."""
        assert self.process.stdin
        self._hang_up()
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        return self._wait_for_exit()

    def kill(self, number: int = signal.SIGKILL) -> int:
        """Signal the server's process group, which holds any launcher too, and await its end."""
        self._hang_up()
        if self.process.returncode is None:
            self.transcript.killed = True
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)
        self._wait_for_exit()
        return self.close()

    def fail_waits(self, fault: Exception) -> None:
        """Make every wait, now and later, raise `fault`."""
        with self._changed:
            self.faults.append(fault)
            self._changed.notify_all()

    def _hang_up(self) -> None:
        if self.transcript.hung_up_at is None:
            self.transcript.hung_up_at = len(self.transcript.messages)

    def _wait_for_exit(self) -> int:
        self.reading.set()
        self._reader.join(PATIENCE)
        expect(self._ended, "the server to close its output", f"open after {PATIENCE:g} s")
        try:
            return self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            raise MismatchError("the server to exit", f"running after {PATIENCE:g} s") from None

    def _epitaph(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        last_words = "\n".join(map(printable, self.stderr[-3000:].splitlines()))
        return f"the server ended with status {self.process.returncode}: {last_words}"

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                at = time.monotonic()
                with self._changed:
                    message = self.transcript.add("server", line.removesuffix(b"\n"), at)
                    self._changed.notify_all()
                if self.answers and message.is_request and message.method in self.answers:
                    # On its own thread, so that an answering function may make requests.
                    threading.Thread(target=self._answer, args=(message,), daemon=True).start()
                self.reading.wait()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _answer(self, request: Message) -> None:
        answer = self.answers[request.method]
        try:
            self.answer(request, answer(request.params) if callable(answer) else answer)
        except Exception as fault:
            if self.transcript.hung_up_at is None:
                self.fail_waits(fault)
