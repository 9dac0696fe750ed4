"""Notices when someone else writes a command's file in a folder that the command has just made.

The server watches a folder only from its next scan on. The keeper can start before the command's
first write there. It counts the command's calls on each path against the writes that inotify
reports, and one write too many is someone else's.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress

from app_server.processes.keeper.libc import libc

EVENT = struct.Struct("iIII")
ENDS_OF_WRITES = 0x8 | 0x40 | 0x80 | 0x200  # Closed after writing, moved from or to, deleted.
MOST_FOLDERS, MOST_PATHS = 1000, 100_000


class NewFolders:
    def __init__(self) -> None:
        self.unchecked = 0  # Calls since `written_by_others`.
        self._inotify = -1
        self._is_watched: dict[bytes, bool] = {}
        self._folders: dict[int, bytes] = {}
        self._calls: dict[bytes, int] = {}

    @property
    def is_watching(self) -> bool:
        return bool(self._folders)

    def expect_folder(self, path: bytes) -> None:
        if len(self._is_watched) < MOST_FOLDERS:
            self._is_watched[path] = False

    def expect_write(self, path: bytes, *, source: bytes = b"") -> None:
        """A file that is renamed from `source` while open is closed under its new name."""
        folder = path.rpartition(b"/")[0]
        if folder not in self._is_watched:
            return
        if not self._is_watched[folder]:
            if self._inotify < 0:
                self._inotify = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            self._is_watched[folder] = True
            self._folders[libc.inotify_add_watch(self._inotify, folder, ENDS_OF_WRITES)] = folder
        self.unchecked += 1
        self._calls[path] = self._calls.get(path, 0) + 1 + bool(source)
        if len(self._calls) > MOST_PATHS:
            self.forget()

    def forget(self) -> None:
        """For when a folder is renamed, after which events would come under wrong names."""
        self._is_watched, self._folders, self._calls = {}, {}, {}

    def written_by_others(self) -> Iterator[bytes]:
        self.unchecked = 0
        with suppress(OSError):
            while True:
                events, at = os.read(self._inotify, 1 << 16), 0
                while at < len(events):
                    watch, _, _, size = EVENT.unpack_from(events, at)
                    at += EVENT.size + size
                    name = events[at - size : at].rstrip(b"\0")
                    path = self._folders.get(watch, b"") + b"/" + name
                    if calls := self._calls.get(path):
                        self._calls[path] = calls - 1
                    elif calls == 0:
                        yield path
