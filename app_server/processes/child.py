"""Starting a process. It lives, with all that it starts, no longer than its `async with` block."""

import asyncio
import errno
import fcntl
import marshal
import os
import socket
import struct
import termios
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import anyio

from app_server.processes.keeper.order import RECEIPT, Order, Supervision
from app_server.processes.keepers import Keepers
from app_server.processes.pipes import Reader, Writer

RECEIPT_SECONDS = 10
KILLED = 137
TIMED_OUT = 124  # The exit code that `timeout` gives.


class TerminalSize(NamedTuple):
    rows: int = 24
    columns: int = 120


class Confinement(NamedTuple):
    """What a sandbox needs done between fork and exec. The descriptors stay the caller's."""

    namespaces: Sequence[int] = ()
    landlock: tuple[int, bytes] | None = None  # A rule set, and the seccomp program to go with it.
    offered: bytes = b""  # Readable on descriptor 3.
    supervision: Supervision | None = None
    claims_terminal: bool = False  # Something inside the sandbox takes control of the terminal.


class Launch(NamedTuple):
    argv: Sequence[str]  # The program is looked up on the PATH of `env`.
    cwd: Path
    env: Mapping[str, str]
    stdin: Literal["pipe", "closed"] = "pipe"
    stderr: Literal["pipe", "stdout", "discard"] = "pipe"
    terminal: TerminalSize | None = None  # If set, all three streams are one pseudo-terminal.
    confinement: Confinement = Confinement()

    def order(self) -> bytes:
        """What a keeper is sent to start this."""
        confinement = self.confinement
        order = Order(
            list(self.argv),
            str(self.cwd),
            dict(self.env),
            terminal=self.terminal is not None and not confinement.claims_terminal,
            namespaces=len(confinement.namespaces),
            seccomp=confinement.landlock[1] if confinement.landlock else b"",
            offered=confinement.offered,
            supervision=tuple(confinement.supervision or ()),
        )
        return encode(order)

    def failure(self, number: int, step: str) -> OSError:
        """The error for a keeper's report that this could not be started."""
        subject = {"cwd": str(self.cwd), "exec": self.argv[0]}.get(step, "the sandbox")
        return OSError(number, os.strerror(number), subject)


def encode(order: Order) -> bytes:
    body = marshal.dumps(tuple(order))
    return b"%d\n%s" % (len(body), body)


async def run_job(
    keepers: Keepers, namespaces: Sequence[int], *job: object
) -> tuple[Any, list[int]]:
    """Run one of `keeper/jobs.py` in these namespaces. The caller owns the descriptors."""
    with ExitStack() as ends:
        line, far_line, reply, far_reply = (
            ends.enter_context(end) for _ in range(2) for end in socket.socketpair()
        )
        keepers.request([far_line.fileno(), *[far_reply.fileno()] * 3, *namespaces])
        far_line.close()  # Jobs are for Linux, which keeps a descriptor that is in transit.
        line.sendall(encode(Order([], "/", {}, namespaces=len(namespaces), job=job)))
        news = RECEIPT
        while news == RECEIPT:  # The keeper's next report comes once the job is over.
            await anyio.wait_readable(line)
            news = line.recv(4096)
        report = news.removeprefix(RECEIPT).split()
        if report[:1] == [b"failed"]:
            raise OSError(int(report[1]), os.strerror(int(report[1])), "the sandbox")
        far_reply.close()
        value, fds, _, _ = socket.recv_fds(reply, 1 << 20, 64, socket.MSG_DONTWAIT)
    if not value:
        raise OSError(errno.ECHILD, "The keeper was lost", "the sandbox")
    for fd in fds:
        os.set_inheritable(fd, False)
    return marshal.loads(value), fds


@asynccontextmanager
async def spawn(keepers: Keepers, launch: Launch) -> AsyncIterator["Child"]:
    """Start a process, or raise `OSError`. Leaving ends its whole tree, and waits for that."""
    if any("\0" in text for text in (*launch.argv, *launch.env, *launch.env.values())):
        raise OSError(errno.EINVAL, "A command and its environment cannot hold a NUL character")
    if not launch.argv or not launch.argv[0] or any(not key or "=" in key for key in launch.env):
        raise OSError(errno.EINVAL, "A program or a variable has no valid name")
    with ExitStack() as ours, ExitStack() as theirs:
        line, far_end = socket.socketpair()
        ours.enter_context(line)
        theirs.enter_context(far_end)
        streams, fds = _open_streams(launch, ours, theirs)
        fds += launch.confinement.namespaces
        if launch.confinement.landlock:
            fds.append(launch.confinement.landlock[0])
        keepers.request([far_end.fileno(), *fds])
        # macOS can lose a descriptor that its sender closes while it is in transit.
        with anyio.move_on_after(RECEIPT_SECONDS, shield=True):
            await anyio.wait_readable(line)
        theirs.close()
        child = Child(line, *streams)
        try:
            await child.start(launch)
            yield child
        finally:
            child.end()
            with anyio.CancelScope(shield=True):
                await child.gone.wait()


class Child:
    def __init__(self, line: socket.socket, stdin: Writer, stdout: Reader, stderr: Reader) -> None:
        """A stream that was not asked for is there too, and already closed or at its end."""
        self.stdin = stdin
        self.stdout = stdout
        self.stderr = stderr
        self.pid = 0
        self.returncode: int | None = None  # 128 + N for a death by signal N, as a shell has it.
        self.exited = anyio.Event()
        self.gone = anyio.Event()  # Whatever it left running has ended too.
        self._line = line
        self._started = anyio.Event()
        self._failure = (errno.ECHILD, "exec")
        line.setblocking(False)
        asyncio.get_running_loop().add_reader(line, self._hear)

    async def start(self, launch: Launch) -> None:
        await asyncio.get_running_loop().sock_sendall(self._line, launch.order())
        await self._started.wait()
        if not self.pid:
            raise launch.failure(*self._failure)

    async def wait(self) -> int:
        """Wait for the process itself, and not for what it left running."""
        await self.exited.wait()
        assert self.returncode is not None
        return self.returncode

    def end(self) -> None:
        """Have the whole tree ended: SIGTERM now, and SIGKILL a quarter of a second later."""
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)

    def resize(self, size: TerminalSize) -> None:
        _set_size(self.stdout.fileno(), size)

    def _hear(self) -> None:
        try:
            news = self._line.recv(4096)
        except BlockingIOError:
            return
        except OSError:
            news = b""
        for report in news.decode().splitlines():
            match report.split():
                case "started", pid:
                    self.pid = int(pid)
                case "failed", number, step:
                    self._failure = (int(number), step)
                case "exited", code:
                    self.returncode = int(code)
                    self.exited.set()
        if news != RECEIPT:
            self._started.set()
        if not news:
            asyncio.get_running_loop().remove_reader(self._line)
            if self.returncode is None:
                self.returncode = KILLED
            self.exited.set()
            self.gone.set()


def _open_streams(
    launch: Launch, ours: ExitStack, theirs: ExitStack
) -> tuple[tuple[Writer, Reader, Reader], list[int]]:
    """Our three streams, and the child's three descriptors."""

    def lend(fd: int) -> int:
        theirs.callback(os.close, fd)
        return fd

    def reader(fd: int) -> Reader:
        ours.callback((end := Reader(fd)).close)
        return end

    def writer(fd: int) -> Writer:
        ours.callback((end := Writer(fd)).close)
        return end

    source, sink = os.pipe()
    stderr, errors = reader(source), lend(sink)
    if launch.terminal:
        master, slave = os.openpty()
        _set_size(lend(slave), launch.terminal)
        stdout = reader(master)
        return (writer(os.dup(master)), stdout, stderr), [slave] * 3

    source, sink = os.pipe()
    stdout, output = reader(source), lend(sink)
    source, sink = os.pipe()
    stdin, inputs = writer(sink), lend(source)
    null = lend(os.open(os.devnull, os.O_RDWR))
    if launch.stdin == "closed":
        # Not an empty pipe, which tools such as ripgrep would search instead of the folder.
        stdin.close()
        inputs = null
    errors = {"pipe": errors, "stdout": output, "discard": null}[launch.stderr]
    return (stdin, stdout, stderr), [inputs, output, errors]


def _set_size(terminal: int, size: TerminalSize) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))
