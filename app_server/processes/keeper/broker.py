"""Lets a sandboxed command reach its thread's own Unix sockets, and none of the host's.

A mount does not stop a connection to a socket whose path is visible. So seccomp hands each `listen`
and `connect` to the keeper, which is outside the sandbox. It notes which sockets the thread listens
on, and makes each connection itself, on the caller's socket. It never lets a `connect` go ahead as
it stands, since another thread of the caller could change its arguments after the check.
"""

import _thread
import ctypes
import errno
import fcntl
import os
import select
import socket
import struct
from contextlib import ExitStack, suppress

from app_server.processes.keeper.libc import call, libc
from app_server.processes.keeper.order import Supervision
from app_server.processes.keeper.writes import WriteNotes

SYS_PIDFD_GETFD, SYS_OPENAT2 = 438, 437
RECEIVE, SEND, ID_VALID = 0xC0502100, 0xC0182101, 0x40082102
SET_FLAGS, SYNC_WAKE_UP = 0x40082104, 1
NOTIFICATION = struct.Struct("QII iIQ6Q")  # id, thread, flags; number, machine, place, arguments.
RESPONSE = struct.Struct("QqiI")  # id, value, negated errno, flags.
CONTINUE = 1
SIOCUNIXFILE = 0x89E0
RESOLVE_NO_SYMLINKS, RESOLVE_IN_ROOT = 0x04, 0x10
LONGEST_ADDRESS = 128


def take_descriptor(pid: int, fd: int) -> int:
    """A copy of one of another process's descriptors."""
    process = os.pidfd_open(pid)
    try:
        return call(libc.syscall, SYS_PIDFD_GETFD, process, fd, 0)
    finally:
        os.close(process)


class Broker:
    def __init__(self, listener: int, supervision: Supervision) -> None:
        self._listener = listener
        self._supervision = supervision
        self._recorded: dict[str, int] = {}  # Holding a socket's file keeps its inode from reuse.
        self._writes: WriteNotes | None = None
        if supervision.writes:
            with suppress(OSError):  # The server has given up recording, and has said so.
                self._writes = WriteNotes(*supervision.writes)
            with suppress(
                OSError
            ):  # Since Linux 6.6, caller and keeper can take turns on one core.
                fcntl.ioctl(listener, SET_FLAGS, SYNC_WAKE_UP)

    def serve(self) -> None:
        """Answer calls until the command's last process has gone."""
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        while self._await_call(waiting):
            notification = bytearray(NOTIFICATION.size)
            try:
                fcntl.ioctl(self._listener, RECEIVE, notification)
            except OSError:  # The caller was killed or interrupted meanwhile.
                continue
            call_id, thread, _, number, _, _, *arguments = NOTIFICATION.unpack(notification)
            if (name := self._supervision.calls[number]) == "listen":
                self._listen(call_id, thread, arguments[0])
            elif name == "connect":
                self._start_connect(call_id, thread, arguments[:3])
            else:
                if self._writes:
                    self._writes.note(name, thread, arguments)
                self._answer(call_id, 0, CONTINUE)

    def _await_call(self, waiting: "select.poll") -> bool:
        while not (ready := waiting.poll(self._writes.pause if self._writes else None)):
            if self._writes:
                self._writes.check()
        return bool(ready[0][1] & select.POLLIN)

    def forget(self) -> None:
        if self._writes:
            self._writes.end()
        for name in self._recorded:
            with suppress(OSError):
                os.unlink(f"{self._supervision.sockets}/{name}")

    def _listen(self, call_id: int, thread: int, fd: int) -> None:
        # It fails for anything but a Unix socket with a path, and on the host's own network.
        with suppress(OSError), self._socket_of(call_id, thread, fd) as listening:
            if listening.family == socket.AF_UNIX:
                self._record(fcntl.ioctl(listening, SIOCUNIXFILE))
        self._answer(call_id, 0, CONTINUE)

    def _record(self, file: int) -> None:
        """The link leads through this keeper, so it means nothing once the command has ended."""
        if (name := _identity(os.fstat(file))) in self._recorded:
            os.close(file)
            return
        self._recorded[name] = file
        link = f"{self._supervision.sockets}/{name}"
        with suppress(FileNotFoundError):
            os.unlink(link)
        os.symlink(f"/proc/{os.getpid()}/fd/{file}", link)

    def _start_connect(self, call_id: int, thread: int, arguments: list[int]) -> None:
        """A connection may block until the command itself accepts it, so it gets a thread."""
        fd, address, length = arguments
        try:
            _thread.start_new_thread(self._connect, (call_id, thread, fd, address, length))
        except RuntimeError:
            self._answer(call_id, errno.EAGAIN)

    def _connect(self, call_id: int, thread: int, fd: int, pointer: int, size: int) -> None:
        failure = errno.EINVAL
        try:
            address = _read_memory(thread, pointer, min(size & 0xFFFFFFFF, LONGEST_ADDRESS))
            with ExitStack() as held:
                connecting = held.enter_context(self._socket_of(call_id, thread, fd))
                if connecting.family == socket.AF_UNIX:
                    address = self._own_address(thread, address, held)
                elif connecting.family not in (socket.AF_INET, socket.AF_INET6) and any(
                    address[2:]
                ):
                    raise OSError(errno.EPERM, "only the kernel can be reached by netlink")
                call(libc.connect, connecting.fileno(), address, len(address))
            failure = 0
        except OSError as error:
            failure = error.errno or errno.EINVAL
        finally:
            self._answer(call_id, failure)

    def _own_address(self, thread: int, address: bytes, held: ExitStack) -> bytes:
        """An address by which we reach the same socket, if that is the thread's own."""
        family, path = address[:2], address[2:].partition(b"\0")[0]
        if not path:  # An abstract name belongs to a network namespace.
            if not self._supervision.own_network:
                raise OSError(errno.EACCES, "an abstract socket of the host")
            return address
        path = os.path.join(os.readlink(b"/proc/%d/cwd" % thread), path)
        held.callback(os.close, root := os.open(f"/proc/{thread}/root", os.O_PATH))
        held.callback(os.close, file := _open_path(root, path, RESOLVE_IN_ROOT))
        if not self._is_own(file):
            # In the workspace it is most likely left from a command that has ended.
            foreign = os.fstatvfs(file).f_flag & os.ST_RDONLY
            raise OSError(errno.EACCES if foreign else errno.ECONNREFUSED, "not the thread's")
        return family + b"/proc/self/fd/%d" % file

    def _is_own(self, file: int) -> bool:
        identity = _identity(os.fstat(file))
        with suppress(OSError):
            if _identity(os.stat(f"{self._supervision.sockets}/{identity}")) == identity:
                return True
        # The caller can fake where a file seems to be, so the host's folder must hold it too.
        seen_at = os.readlink(f"/proc/self/fd/{file}")
        for inside, outside in self._supervision.private.items():
            if seen_at.startswith(f"{inside}/"):
                on_host = os.fsencode(outside + seen_at.removeprefix(inside))
                with suppress(OSError), ExitStack() as held:
                    held.callback(os.close, twin := _open_path(-1, on_host, RESOLVE_NO_SYMLINKS))
                    return _identity(os.fstat(twin)) == identity
        return False

    def _socket_of(self, call_id: int, thread: int, fd: int) -> socket.socket:
        with open(f"/proc/{thread}/status", "rb") as status:
            process = int(status.read().partition(b"\nTgid:")[2].split()[0])
        copy = take_descriptor(process, fd & 0x7FFFFFFF)
        try:
            # If the call still waits, the ids that were used above were still the caller's.
            fcntl.ioctl(self._listener, ID_VALID, struct.pack("Q", call_id))
            return socket.socket(fileno=copy)
        except OSError:
            os.close(copy)
            raise

    def _answer(self, call_id: int, error: int, flags: int = 0) -> None:
        try:
            fcntl.ioctl(self._listener, SEND, RESPONSE.pack(call_id, 0, -error, flags))
        except OSError:
            return  # The caller has been killed.


def _identity(status: os.stat_result) -> str:
    return f"{status.st_dev}-{status.st_ino}"


def _read_memory(thread: int, pointer: int, size: int) -> bytes:
    buffer = ctypes.create_string_buffer(size)
    ours, theirs = (struct.pack("PN", at, size) for at in (ctypes.addressof(buffer), pointer))
    count = call(libc.process_vm_readv, thread, ours, 1, theirs, 1, 0)
    return buffer.raw[:count]


def _open_path(folder: int, path: bytes, resolve: int) -> int:
    how = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC, 0, resolve)
    return call(libc.syscall, SYS_OPENAT2, folder, path, how, len(how))
