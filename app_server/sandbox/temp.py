"""A thread's own temporary folders, which keep its commands away from other programs' files.

Under bubblewrap one of them is mounted as `/tmp`. It holds a link to each entry of the real `/tmp`,
so the user's files can still be read by their own names.
"""

import os
import shutil
import stat
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from app_server.home import Home

TMP, HOST_TMP, TMPDIR = "/tmp", "/dev/host-tmp", "/dev/temp"  # As a command sees them.
KEPT_SECONDS = 7 * 24 * 3600
MOST_LINKS = 2000


class TempFolders(NamedTuple):
    home: Home
    owner: str  # The id of a thread, or of whatever else runs commands.
    mounted: bool  # Whether commands see them at fixed paths, as only bubblewrap can arrange.

    @property
    def folder(self) -> str:
        # The end of an id is its random part. A short path leaves room for the name of a socket.
        return f"{_real_folder(self.home)}/tmp/{self.owner[-12:]}"

    @property
    def tmpdir(self) -> str:
        """Not the same as `tmp`, where names such as `pytest-of-USER` may be taken by links."""
        return f"{self.folder}/temp"

    @property
    def tmp(self) -> str:
        return f"{self.folder}/tmp"

    @property
    def sockets(self) -> str:
        return f"{self.folder}/sockets"

    @property
    def variables(self) -> dict[str, str]:
        seen = TMPDIR if self.mounted else self.tmpdir
        return {"TMPDIR": seen, "TMPPREFIX": f"{seen}/zsh"}  # Zsh keeps here-documents there.

    def prepare(self, shown_whole: Collection[str] | None) -> None:
        """`shown_whole` are the entries of the real `/tmp` that will be mounted in their places.

        It is None where `/tmp` is not replaced.
        """
        try:
            os.utime(self.sockets)  # This marks the folder as in use.
        except FileNotFoundError:
            self.home.folder("tmp")
            for folder in (self.tmpdir, self.tmp, self.sockets):
                os.makedirs(folder, 0o700, exist_ok=True)
        if shown_whole is not None:
            made = os.stat(self.tmp).st_ino
            _link_host_entries(self.tmp, made, os.stat(TMP).st_mtime_ns, frozenset(shown_whole))
            for name in shown_whole:
                _make_room(f"{self.tmp}/{name}", os.path.isdir(f"{TMP}/{name}"))

    def remove(self) -> None:
        remove_tree(self.folder)


@cache
def _real_folder(home: Home) -> str:
    return os.path.realpath(home.private)


def remove_unused(home: Home) -> None:
    """Those of threads that have run no command for a week."""
    for marker in Path(home.private, "tmp").glob("*/sockets"):
        with suppress(OSError):
            if time.time() - marker.stat().st_mtime > KEPT_SECONDS:
                remove_tree(str(marker.parent))


def remove_tree(path: str) -> None:
    """Also folders that are read-only, as Go makes its modules. No link is followed."""
    with suppress(OSError):
        for _, folders, _, parent in os.fwalk(path):
            for name in folders:
                with suppress(OSError, NotImplementedError):
                    _open_up(name, parent)
    shutil.rmtree(path, ignore_errors=True)


def _open_up(name: str, parent: int) -> None:
    mode = os.lstat(name, dir_fd=parent).st_mode
    if stat.S_ISDIR(mode) and mode & 0o700 != 0o700:
        os.chmod(name, 0o700, dir_fd=parent, follow_symlinks=False)


@lru_cache(maxsize=256)
def _link_host_entries(tmp: str, made: int, changed: int, shown_whole: frozenset[str]) -> None:
    """It is run again only when one of the two stamps changes."""
    theirs, ours = set(os.listdir(TMP)), set(os.listdir(tmp))
    # Programs such as pnpm and tmux keep a folder for each user id, and refuse a link in its place.
    per_user = {name for name in theirs if name.endswith(f"-{os.getuid()}") and _is_private(name)}
    for name in sorted(theirs - ours - shown_whole - per_user)[:MOST_LINKS]:
        with suppress(OSError):
            os.symlink(f"{HOST_TMP}/{name}", f"{tmp}/{name}")
    for name in ours - theirs:
        with suppress(OSError):
            if os.readlink(f"{tmp}/{name}") == f"{HOST_TMP}/{name}":
                os.unlink(f"{tmp}/{name}")


def _is_private(name: str) -> bool:
    try:
        return os.lstat(f"{TMP}/{name}").st_mode == stat.S_IFDIR | 0o700
    except OSError:
        return False


def _make_room(mount_point: str, for_folder: bool) -> None:
    """Bubblewrap before 0.12 would follow a link that a command left in a mount point's place."""
    if os.path.islink(mount_point) or (for_folder and os.path.isfile(mount_point)):
        os.unlink(mount_point)
