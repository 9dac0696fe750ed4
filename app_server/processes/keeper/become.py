"""The keeper's child: it awaits a request, and then turns itself into the command."""

import ctypes
import fcntl
import marshal
import os
import signal
import socket
import struct
import termios
from typing import Any

from app_server.processes.keeper import jobs
from app_server.processes.keeper.libc import call, libc
from app_server.processes.keeper.order import Order, Supervision

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

PR_SET_SECCOMP = 22
PR_SET_NO_NEW_PRIVS = 38
SECCOMP_MODE_FILTER, SECCOMP_SET_MODE_FILTER = 2, 1
# Without the second, a signal could restart a `connect` that the keeper has already made.
NEW_LISTENER, WAIT_KILLABLE_RECV = 1 << 3, 1 << 5
CAPABILITY_VERSION_3 = 0x20080522
SYS_LANDLOCK_RESTRICT_SELF = 446


def await_request(keeper: socket.socket) -> None:
    signal.set_wakeup_fd(-1)
    # What Python ignores, or was started ignoring, would stay ignored in the command.
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGQUIT, *STOP_SIGNALS):
        signal.signal(number, signal.SIG_DFL)
    os.setsid()
    requests = socket.socket(fileno=0)
    line, *fds = socket.recv_fds(requests, 1, 8)[1]  # It raises if the server has gone.
    requests.detach()
    socket.send_fds(keeper, [b"+"], [line])
    keeper.recv(1)  # macOS can lose a descriptor that is closed before it has arrived.
    for fd in fds:
        os.set_inheritable(fd, False)
    with open(line, "rb") as orders:
        order = Order(*marshal.loads(orders.read(int(orders.readline()))))
    failure = _become(order, fds, keeper)
    _tell(keeper, failure)


def _become(order: Order, fds: list[int], keeper: socket.socket) -> str:
    """Turn this process into the command, or else say which step failed."""
    step = "confine"
    try:
        for target, fd in enumerate(fds[:3]):
            os.dup2(fd, target)
        if order.terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for fd in fds[3 : 3 + order.namespaces]:
            call(libc.setns, fd, 0)
        if order.job:
            jobs.run(*order.job)
            os._exit(0)
        if order.seccomp:
            _restrict(fds[-1], order.seccomp)
        if order.supervision:
            _submit_to(keeper, Supervision(*order.supervision))
        if order.offered:
            source, sink = os.pipe()
            os.write(sink, order.offered)
            os.dup2(source, 3)  # Until now that was `main`'s pipe, which is not needed here.
        step = "cwd"
        os.chdir(order.cwd)
        step = "exec"
        os.execvpe(order.argv[0], order.argv, order.env)
    except OSError as error:
        return f"failed {error.errno} {step}"


def _restrict(ruleset: int, seccomp: bytes) -> None:
    """Give up root's capabilities, then take on the Landlock rules and the seccomp program."""
    call(libc.prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call(libc.capset, struct.pack("Ii", CAPABILITY_VERSION_3, 0), bytes(24))
    call(libc.syscall, SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0)
    instructions = ctypes.create_string_buffer(seccomp)
    call(libc.prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, _program(instructions), 0, 0)


def _submit_to(keeper: socket.socket, supervision: Supervision) -> None:
    """Have the keeper answer the calls that the program picks out, here and in all children."""
    instructions = ctypes.create_string_buffer(supervision.program)
    how = SECCOMP_SET_MODE_FILTER, NEW_LISTENER | WAIT_KILLABLE_RECV, _program(instructions)
    listener = call(libc.syscall, supervision.seccomp_call, *how)
    _tell(keeper, (listener, tuple(supervision)))
    if (failure := keeper.recv(1)) != b"\0":
        raise OSError(failure[0] if failure else 1, "the keeper cannot supervise")


def _program(instructions: "ctypes.Array[ctypes.c_char]") -> bytes:
    return struct.pack("HP", len(instructions) // 8, ctypes.addressof(instructions))


def _tell(keeper: socket.socket, news: Any) -> None:
    keeper.sendall(marshal.dumps(news))
