"""Gives a workspace its own copies of the packages that uv, pnpm, bun and conda hard-link into it.

Otherwise an edit to one of them would change the user's real cache, and every other project's copy.
"""

import glob
import os
import secrets
import shutil
import stat
from contextlib import suppress

_LINKING_MANAGERS = ("node_modules/.pnpm", "bun.lock", "bun.lockb")


def linked_node_modules(root: str) -> list[str]:
    folder = f"{root}/node_modules"
    links = any(os.access(f"{root}/{sign}", os.F_OK) for sign in _LINKING_MANAGERS)
    return [folder] if links and os.path.isdir(folder) and not os.path.islink(folder) else []


def install_stamp(folder: str) -> list[tuple[int, int]]:
    """It changes when a package is installed in a venv or a `node_modules`."""
    inner = glob.glob("lib/*/site-packages", root_dir=folder)
    stamps = []
    for name in (".", ".pnpm", "conda-meta", *inner):
        with suppress(OSError):
            status = os.stat(f"{folder}/{name}")
            stamps.append((status.st_ino, status.st_mtime_ns))
    return stamps


def unshare(folder: str) -> None:
    """Raises `OSError` if a file is left shared. A command may be swapping links in meanwhile."""
    for _, _, names, parent in os.fwalk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                status = os.lstat(name, dir_fd=parent)
                if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
                    _replace_with_copy(name, parent, status)


def _replace_with_copy(name: str, parent: int, status: os.stat_result) -> None:
    spare = f".treadle-{secrets.token_hex(6)}"
    source = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    with open(source, "rb") as original:
        target = os.open(spare, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
        try:
            with open(target, "wb") as copy:
                shutil.copyfileobj(original, copy)
                copy.flush()
                os.fchmod(target, status.st_mode & 0o777)
                os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
            os.rename(spare, name, src_dir_fd=parent, dst_dir_fd=parent)
        except OSError:
            os.unlink(spare, dir_fd=parent)
            raise
