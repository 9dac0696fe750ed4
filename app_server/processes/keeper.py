"""The small program that starts every child of the server, and outlives it just to end them.

It runs as a script on the standard library alone, so that it is quick to start and cheap to fork.
For each request on its stdin there is a keeper, whose child becomes the command. The keeper adopts
the command's orphans, so that not even a daemon can leave the tree, and ends the tree when its line
to the server closes. The kernel closes that line however the server dies, which is why nothing
survives SIGKILL. The next keeper and its child are forked ahead, so no command waits for that.

A request is one byte with descriptors: the line, stdin, stdout, stderr, then any namespaces to join
and a Landlock rule set. The server then sends an `Order` down the line, and the keeper answers with
`started PID` or `failed ERRNO STEP`, then `exited CODE`, and closes the line when the tree is gone.
"""

import ctypes
import fcntl
import marshal
import os
import select
import signal
import socket
import struct
import sys
import termios
import time
from collections.abc import Callable

# argv, cwd, environment, whether stdin becomes the controlling terminal, how many namespaces there
# are, a seccomp program to apply with the Landlock rule set, and bytes to offer on descriptor 3.
Order = tuple[list[str], str, dict[str, str], bool, int, bytes, bytes]

GRACE_SECONDS = 0.25  # Between SIGTERM and SIGKILL: enough to remove a lock file.
GIVE_UP_SECONDS = 3  # A process that became another user's cannot be killed.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
LINUX = sys.platform == "linux"

PR_SET_SECCOMP = 22
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
SECCOMP_MODE_FILTER = 2
CAPABILITY_VERSION_3 = 0x20080522
SYS_LANDLOCK_RESTRICT_SELF = 446

libc = ctypes.CDLL(None, use_errno=True)


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        taken, take = os.pipe()
        if os.fork() == 0:
            try:
                Keeper().keep(take)
            finally:
                os._exit(0)
        os.close(take)
        if not os.read(taken, 1):
            return
        os.close(taken)


class Keeper:
    def __init__(self) -> None:
        self.line = self.pid = 0
        self.signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *STOP_SIGNALS):
            signal.signal(number, lambda *_: None)
        if LINUX:
            call(libc.prctl, PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def keep(self, take: int) -> None:
        """Writing to `take` asks for the next keeper. Closing it unwritten ends the program."""
        child, keeper = socket.socketpair()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                await_request(keeper)
            finally:
                os._exit(127)
        try:
            keeper.close()
            os.dup2(1, 0)
            [self.line] = socket.recv_fds(child, 1, 1)[1]  # It raises if the server has gone.
            failure = child.recv(256).decode()  # The child's end closes as it execs.
            os.write(take, b"+")
            self.report(failure or f"started {self.pid}")
            while self.reap() and not self.told_to_stop():
                pass
        finally:
            self.end_tree()

    def report(self, news: str) -> None:
        try:
            os.write(self.line, f"{news}\n".encode())
        except OSError:
            return  # The server is gone, and the tree must still be ended.

    def told_to_stop(self) -> bool:
        """Wait for something to happen."""
        ready, _, _ = select.select([self.line, self.signals], [], [], None if LINUX else 0.5)
        if self.signals in ready and set(os.read(self.signals, 4096)) & set(STOP_SIGNALS):
            return True
        return self.line in ready

    def reap(self) -> bool:
        """Collect the dead, and say whether anything of the tree is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                # Only Linux hands us the orphans. Elsewhere the process group is all we can follow.
                return not LINUX and send(-self.pid, 0)
            if pid == 0:
                return True
            if pid == self.pid:
                code = os.waitstatus_to_exitcode(status)
                self.report(f"exited {128 - code if code < 0 else code}")

    def end_tree(self) -> None:
        began = time.monotonic()
        if self.reap():
            self.signal_tree(signal.SIGTERM)
        while self.reap() and (waited := time.monotonic() - began) < GIVE_UP_SECONDS:
            if waited > GRACE_SECONDS:
                self.signal_tree(signal.SIGKILL)
            if select.select([self.signals], [], [], 0.02)[0]:
                os.read(self.signals, 4096)

    def signal_tree(self, number: int) -> None:
        children: dict[int, list[int]] = {}
        for pid, parent in list_processes():
            children.setdefault(parent, []).append(pid)
        tree = children.pop(os.getpid(), [])
        for pid in tree:
            tree += children.pop(pid, [])
        for pid in tree if LINUX else [*tree, -self.pid]:
            send(pid, number)


def list_processes() -> list[tuple[int, int]]:
    """Every process and its parent."""
    if not LINUX:
        with os.popen("/bin/ps -axo pid=,ppid=") as table:
            return [(int(pid), int(parent)) for pid, parent in map(str.split, table)]
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb", buffering=0) as stat:
                found.append((int(name), int(stat.read(512).rpartition(b")")[2].split()[1])))
        except (OSError, IndexError):
            continue  # It has just exited.
    return found


def send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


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
    for fd in fds:
        os.set_inheritable(fd, False)
    with open(line, "rb") as orders:
        order = marshal.loads(orders.read(int(orders.readline())))
    failure = become(order, fds)
    keeper.send(failure.encode())


def become(order: Order, fds: list[int]) -> str:
    """Turn this process into the command, or else say which step failed."""
    argv, cwd, environment, terminal, namespaces, seccomp, offered = order
    step = "confine"
    try:
        for target, fd in enumerate(fds[:3]):
            os.dup2(fd, target)
        if terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for fd in fds[3 : 3 + namespaces]:
            call(libc.setns, fd, 0)
        if seccomp:
            restrict(fds[-1], seccomp)
        if offered:
            source, sink = os.pipe()
            os.write(sink, offered)
            os.dup2(source, 3)  # Until now that was `main`'s pipe, which is not needed here.
        step = "cwd"
        os.chdir(cwd)
        step = "exec"
        os.execvpe(argv[0], argv, environment)
    except OSError as error:
        return f"failed {error.errno} {step}"


def restrict(ruleset: int, seccomp: bytes) -> None:
    """Give up root's capabilities, then take on the Landlock rules and the seccomp program."""
    call(libc.prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call(libc.capset, struct.pack("Ii", CAPABILITY_VERSION_3, 0), bytes(24))
    call(libc.syscall, SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0)
    instructions = ctypes.create_string_buffer(seccomp)
    program = struct.pack("HP", len(seccomp) // 8, ctypes.addressof(instructions))
    call(libc.prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program, 0, 0)


def call(function: Callable[..., int], *arguments: int | bytes) -> int:
    """Call into the C library, raising `OSError` on failure."""
    result = function(
        *(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    )
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


if __name__ == "__main__":
    main()
