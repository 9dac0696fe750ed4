"""Which folders have been written to, from inotify, so that a scan of a tree can skip the rest.

The kernel queues an event before the write that caused it returns, so draining the queue after a
command misses nothing. (watchfiles delivers later, from a thread, and cannot be drained.) A folder
that cannot be watched, as on macOS or a network disk, is simply checked every time.
"""

import ctypes
import os
import select
import struct
import sys
from collections import Counter
from contextlib import suppress

_EVENT = struct.Struct("iIII")
_WRITES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400  # IN_MODIFY to IN_DELETE_SELF.
_ENDS_OF_WRITES = 0x8 | 0x40 | 0x80 | 0x200  # Closed after writing, moved from or to, deleted.
_MOVE_SELF, _UNMOUNT, _OVERFLOW, _WATCH_GONE = 0x800, 0x2000, 0x4000, 0x8000
_CLOSE_WRITE, _ONLY_FOLDER, _NO_FOLLOW, _ONCE = 0x8, 0x1000000, 0x2000000, 0x80000000
# File systems that only this kernel writes to: ext, XFS, Btrfs, tmpfs, ZFS, F2FS, overlay.
_LOCAL = {0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x2FC12FC1, 0xF2F52010, 0x794C7630}


class DirtyFolders:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._descriptor = -1
        self._folders: dict[int, str] = {}
        self._paths: dict[int, str] = {}
        # At least how many writes to each path ended in the span that the last `drain` covered.
        self.writes: Counter[str] = Counter()
        self._watches_left = 0
        if sys.platform == "linux":
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            # Watches are rationed by user, and the user's editor needs its share.
            with suppress(OSError), open("/proc/sys/fs/inotify/max_user_watches") as limit:
                self._watches_left = int(limit.read()) // 4

    def watch(self, path: str, report_as: str) -> bool:
        if self._descriptor < 0 or self._watches_left <= 0 or not self._is_local(path):
            return False
        mask = _WRITES | _MOVE_SELF | _ONLY_FOLDER | _NO_FOLLOW
        watch = self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), mask)
        if watch < 0:
            return False
        self._watches_left -= watch not in self._folders
        self._folders[watch], self._paths[watch] = report_as, path.rstrip("/")
        return True

    def count_apart(self, file: str) -> None:
        """Have the next close of this file counted by itself, and not as one with the close after.

        The kernel merges an event with the one before if they are alike. This puts another between.
        """
        if self._descriptor >= 0:
            mask = _CLOSE_WRITE | _ONCE | _NO_FOLLOW
            self._libc.inotify_add_watch(self._descriptor, os.fsencode(file), ctypes.c_uint32(mask))

    @property
    def has_events(self) -> bool:
        if self._descriptor < 0:
            return False
        waiting = select.poll()
        waiting.register(self._descriptor, select.POLLIN)
        return bool(waiting.poll(0))

    def drain(self) -> set[str] | None:
        """The folders written to since the last call, or None if it may be any of them."""
        written = set()
        complete, self.writes = True, Counter()
        with suppress(BlockingIOError):
            while self._descriptor >= 0:
                events, offset = os.read(self._descriptor, 1 << 16), 0
                while offset < len(events):
                    watch, mask, _, name_size = _EVENT.unpack_from(events, offset)
                    offset += _EVENT.size + name_size
                    # The folders inside one that has moved report nothing.
                    complete &= not mask & (_MOVE_SELF | _UNMOUNT | _OVERFLOW)
                    if watch in self._folders:
                        written.add(self._folders[watch])
                        if mask & _ENDS_OF_WRITES:
                            name = os.fsdecode(events[offset - name_size : offset].rstrip(b"\0"))
                            self.writes[f"{self._paths[watch]}/{name}"] += 1
                        if mask & _WATCH_GONE:
                            del self._folders[watch], self._paths[watch]
                            self._watches_left += 1
        return written if complete else None

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _is_local(self, path: str) -> bool:
        statfs = (
            ctypes.c_ulong * 32
        )()  # More than the structure needs. Its first word is the type.
        return not self._libc.statfs(os.fsencode(path), statfs) and statfs[0] in _LOCAL
