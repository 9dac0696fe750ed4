"""The keeper itself: it reports on one command, and ends its whole tree."""

import _thread
import marshal
import os
import select
import signal
import socket
import sys
import time

from app_server.processes.keeper.become import STOP_SIGNALS, await_request
from app_server.processes.keeper.broker import Broker, take_descriptor
from app_server.processes.keeper.libc import call, libc
from app_server.processes.keeper.order import RECEIPT, Supervision

GRACE_SECONDS = 0.25  # Between SIGTERM and SIGKILL: enough to remove a lock file.
GIVE_UP_SECONDS = 3  # A process that became another user's cannot be killed.
LINUX = sys.platform == "linux"
PR_SET_CHILD_SUBREAPER = 36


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
        self.broker: Broker | None = None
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
            child.send(b"+")
            self.report(RECEIPT.decode().strip())
            failure = self.await_exec(child)
            os.write(take, b"+")
            self.report(failure or f"started {self.pid}")
            while self.reap() and not self.told_to_stop():
                pass
        finally:
            self.end_tree()
            if self.broker:
                self.broker.forget()

    def await_exec(self, child: socket.socket) -> str:
        """The child's end closes as it execs. Returns its report if it fails instead."""
        while message := child.recv(1 << 16):
            if isinstance(news := marshal.loads(message), str):
                return news
            listener, supervision = news
            try:
                # Taken as the broker takes sockets, so a kernel that forbids that fails the start.
                self.broker = Broker(take_descriptor(self.pid, listener), Supervision(*supervision))
            except OSError as error:
                child.send(bytes([error.errno or 1]))
            else:
                child.send(b"\0")
                _thread.start_new_thread(self.broker.serve, ())
        return ""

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
