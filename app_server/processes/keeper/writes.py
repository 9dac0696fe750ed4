"""Notes which paths a sandboxed command is about to change, so that undo knows their author.

Each note is appended to a file before its call goes ahead, so it survives the server. Notes only
observe: the call proceeds whatever happens here, and may still fail.
"""

import ctypes
import errno
import fcntl
import os
import stat
import struct
import time
from contextlib import suppress

from app_server.processes.keeper.libc import libc
from app_server.processes.keeper.new_folders import NewFolders
from app_server.processes.keeper.notes import (
    CALLS,
    CHMOD,
    CONTESTED,
    CREATE,
    HEADER,
    INCOMPLETE,
    MOVE_FROM,
    MOVE_TO,
    NOTE,
    REMOVE,
    WRITE,
    WRITING,
)

AT_FDCWD, RENAME_NOREPLACE = 0xFFFFFF9C, 1
USUAL_PATH, LONGEST_PATH, MOST_LINKS = 128, 4096, 40
CHECK_AFTER_CALLS, SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS = 512, 2, 50
SPAN = struct.Struct("PN")
OF_NO_INTEREST = (b"/dev/null", b"/dev/tty")
# These mean another thing to each process.
OWN_PATHS = {
    b"/proc/self/": b"",
    b"/proc/thread-self/": b"",
    b"/dev/fd/": b"fd/",
    b"/dev/stdout": b"fd/1",
    b"/dev/stderr": b"fd/2",
}
OWN_PREFIXES = tuple(OWN_PATHS)

Target = tuple[bytes, os.stat_result | None]  # A real path, and what is there now.


class WriteNotes:
    def __init__(self, file: str, roots: list[str]) -> None:
        """Only paths in `roots` are noted. The file is locked for as long as this keeper lives."""
        self._file = os.open(file, os.O_WRONLY | os.O_APPEND)
        fcntl.flock(self._file, fcntl.LOCK_SH)
        self._roots = tuple(os.fsencode(root).rstrip(b"/") + b"/" for root in roots)
        self._descriptors = os.open("/proc/self/fd", os.O_PATH)
        self._buffer = ctypes.create_string_buffer(LONGEST_PATH)
        self._ours = SPAN.pack(ctypes.addressof(self._buffer), LONGEST_PATH)
        self._builder = 0
        self._new_folders = NewFolders()
        self._append(HEADER.pack(os.getpid()))

    def note(self, call: str, thread: int, arguments: list[int]) -> None:
        # The first caller is bubblewrap, which builds the sandbox and then only waits in it.
        self._builder = self._builder or thread
        if thread == self._builder:
            return
        if self._new_folders.unchecked > CHECK_AFTER_CALLS:
            self.check()
        try:
            if CALLS[call][0] == MOVE_FROM:
                self._note_move(call, thread, arguments)
            else:
                self._note_change(call, thread, arguments)
        except OSError:  # The path leads nowhere or is read-only, so the call fails too.
            return

    @property
    def pause(self) -> int | None:
        """After how many milliseconds with no call to `check`."""
        if self._new_folders.unchecked:
            return SHORTEST_PAUSE_MS
        return LONGEST_PAUSE_MS if self._new_folders.is_watching else None

    def check(self) -> None:
        for path in self._new_folders.written_by_others():
            self._append(_encode(CONTESTED, path, None))

    def end(self) -> None:
        """The file's time then says until when the command may have written."""
        self.check()
        with suppress(OSError):
            os.utime(self._file, ns=(now := time.time_ns(), now))

    def _note_change(self, call: str, thread: int, arguments: list[int]) -> None:
        kind, folder, name, flags = CALLS[call]
        how = os.O_CREAT | os.O_WRONLY if flags is None else arguments[flags]
        if call == "openat2":
            self._read(thread, arguments[2])
            (how,) = struct.unpack_from("Q", self._buffer)
        path = b"" if name is None else self._read(thread, arguments[name])
        if not how & WRITING or path.startswith(OF_NO_INTEREST):
            return
        start = AT_FDCWD if folder is None else arguments[folder]
        real, status = self._resolve(thread, start, path, follow=kind in (WRITE, CHMOD))
        if kind == WRITE:
            can_succeed = stat.S_ISREG(status.st_mode) if status else bool(how & os.O_CREAT)
            may_fail = status and (how & os.O_EXCL or not status.st_mode & stat.S_IWUSR)
            if may_fail or not how & os.O_ACCMODE:
                kind = CHMOD
        else:
            can_succeed = (status is None) == (kind == CREATE)
        if can_succeed and real.startswith(self._roots):
            self._append(_encode(kind, real, status))
            if kind in (WRITE, REMOVE):
                self._new_folders.expect_write(real)
            elif call in ("mkdir", "mkdirat"):
                self._new_folders.expect_folder(real)

    def _note_move(self, call: str, thread: int, arguments: list[int]) -> None:
        if call == "rename":
            arguments = [AT_FDCWD, arguments[0], AT_FDCWD, arguments[1]]
        source, target = (
            self._resolve(thread, start, self._read(thread, name), follow=False)
            for start, name in (arguments[:2], arguments[2:4])
        )
        refused = call == "renameat2" and arguments[4] & RENAME_NOREPLACE and target[1]
        # Any other place that a command can write is another mount, which no rename can reach.
        inside = source[0].startswith(self._roots) and target[0].startswith(self._roots)
        if source[1] and inside and not refused:
            self._append(_encode(MOVE_FROM, *source) + _encode(MOVE_TO, *target))
            self._new_folders.expect_write(source[0])
            self._new_folders.expect_write(target[0], source=source[0])
            if stat.S_ISDIR(source[1].st_mode):
                self._new_folders.forget()

    def _resolve(self, thread: int, start: int, path: bytes, *, follow: bool) -> Target:
        path = _through_proc(thread, start & 0xFFFFFFFF, path)
        for _ in range(MOST_LINKS):
            folder, _, name = path.rstrip(b"/").rpartition(b"/")
            parent = os.open(folder, os.O_PATH)
            try:
                real = self._path_of(parent) + b"/" + name
                status = os.lstat(name, dir_fd=parent)
                is_link = follow and stat.S_ISLNK(status.st_mode)
                link = os.readlink(name, dir_fd=parent) if is_link else b""
                if stat.S_ISREG(status.st_mode):
                    _refuse_if_read_only(parent, name)
            except FileNotFoundError:
                _refuse_if_read_only(parent, b".")
                return real, None
            finally:
                os.close(parent)
            if not link:
                return os.path.normpath(real) if name in (b".", b"..") else real, status
            path = _through_proc(thread, AT_FDCWD, link) if link[:1] == b"/" else b""
            path = path or folder + b"/" + link
        raise OSError("the links lead in a circle")

    def _path_of(self, descriptor: int) -> bytes:
        return os.readlink(b"%d" % descriptor, dir_fd=self._descriptors).rstrip(b"/")

    def _read(self, thread: int, pointer: int, size: int = USUAL_PATH) -> bytes:
        """The string there. A read that runs into unmapped memory gives what comes before it."""
        theirs = SPAN.pack(pointer, size)
        if libc.process_vm_readv(thread, self._ours, _ONE, theirs, _ONE, _ZERO) < 0:
            error = OSError(ctypes.get_errno(), "the caller's memory cannot be read")
            if isinstance(error, PermissionError):
                os.fchmod(self._file, INCOMPLETE)
            raise error
        text = self._buffer.value
        is_whole = len(text) < size or size == LONGEST_PATH
        return text if is_whole else self._read(thread, pointer, LONGEST_PATH)

    def _append(self, data: bytes) -> None:
        try:
            written = os.write(self._file, data)
        except OSError:
            written = 0
        if written < len(data):
            os.fchmod(self._file, INCOMPLETE)
            self._roots = ()  # What came after half a note could not be read.


_ZERO, _ONE = ctypes.c_long(0), ctypes.c_long(1)


def _refuse_if_read_only(folder: int, name: bytes) -> None:
    """By the caller's mounts. A note of such a call could be taken to explain the user's save."""
    if libc.faccessat(folder, name, os.W_OK, 0) and ctypes.get_errno() == errno.EROFS:
        raise OSError(errno.EROFS, "the sandbox keeps it read-only")


def _through_proc(thread: int, start: int, path: bytes) -> bytes:
    """A path by which we reach what `path` names for the caller."""
    if path.startswith(OWN_PREFIXES):
        prefix = next(filter(path.startswith, OWN_PREFIXES))
        return b"/proc/%d/%b%b" % (thread, OWN_PATHS[prefix], path.removeprefix(prefix))
    if path[:1] == b"/":
        return b"/proc/%d/root%b" % (thread, path)
    if start == AT_FDCWD:
        return b"/proc/%d/cwd/%b" % (thread, path)
    return b"/proc/%d/fd/%d/%b" % (thread, start, path)


def _encode(kind: bytes, path: bytes, status: os.stat_result | None) -> bytes:
    was = (0, 0, 0, 0, 0)
    if status:
        was = (status.st_ino, status.st_mode, status.st_nlink, status.st_size, status.st_mtime_ns)
    return NOTE.pack(kind, time.time_ns(), *was, len(path)) + path
