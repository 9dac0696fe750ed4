"""Only the process that holds a thread's claim, a lock on its byte of one file, writes its log.

The kernel drops a dead process's locks, so a claim never goes stale.
"""

import fcntl
import os
from pathlib import Path


class Claims:
    def __init__(self, path: Path) -> None:
        # One for the process: closing any descriptor of the file drops all of its locks.
        self._file = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)

    def close(self) -> None:
        os.close(self._file)

    def take(self, key: int) -> bool:
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, key)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def release(self, key: int) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, key)

    def held_elsewhere(self, key: int) -> bool:
        os.lseek(self._file, key, os.SEEK_SET)
        try:
            os.lockf(self._file, os.F_TEST, 1)
        except (BlockingIOError, PermissionError):
            return True
        return False
