"""Copies a checkout's files byte for byte, and writes the index that goes with them. It blocks.

A checkout by git would need filters, and would give other bytes than the user has wherever line
ends are converted, LFS is used or a change is hidden from git. No link is followed, on the way to
a file either, so nothing from outside the checkout can be copied in.
"""

import errno
import hashlib
import os
import stat
import struct
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from app_server.workspace.files import open_folder
from app_server.worktrees.worktree import blob_digest

GITLINK = 0o160000
# What a copy keeps of a mode: the kind of file and its permissions, without set-user-ID.
KEPT_MODE_BITS = 0o170777

_CHUNK = 1 << 20
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_INDEX_ENTRY = struct.Struct(">10I")
_EXTENDED = _SKIP_WORKTREE = 0x4000
_LOW = 0xFFFFFFFF


class Copy(NamedTuple):
    mode: int
    blob: str
    status: os.stat_result  # Of the new file.


class _Job(NamedTuple):
    source: Path
    head: str
    copies: dict[str, Copy]
    folders: list[str]


_Names = dict[str, "_Names"]  # A folder's name ends with a slash, and a file has nothing in it.


def copy_files(
    source: Path, target: Path, paths: Iterable[str], head: str
) -> tuple[dict[str, Copy], list[str]]:
    """Also returns the paths that are folders. Those that are absent are passed over."""
    tree: _Names = {}
    for folder, inside in groupby(paths, lambda path: path.rpartition("/")[0]):
        names = tree
        for name in folder.split("/") if folder else ():
            names = names.setdefault(f"{name}/", {})
        start = len(folder) + bool(folder)
        names.update((path[start:], {}) for path in inside)
    job = _Job(source, head, {}, [])
    with open_folder(source) as here, open_folder(target) as there:
        _copy_folder(job, here, there, "", tree)
    return job.copies, job.folders


def _copy_folder(job: _Job, here: int, there: int, prefix: str, names: _Names) -> None:
    for name, inside in names.items():
        if inside:
            _enter(job, here, there, prefix + name, inside)
            continue
        try:
            if copy := _copy(here, there, name, job.head):
                job.copies[prefix + name] = copy
        except IsADirectoryError:
            job.folders.append(prefix + name)
        except OSError as error:
            raise OSError(error.errno, error.strerror, f"{job.source}/{prefix}{name}") from None


def _enter(job: _Job, here: int, there: int, prefix: str, names: _Names) -> None:
    name = prefix[:-1].rpartition("/")[2]
    with ExitStack() as stack:
        try:
            stack.callback(os.close, here := os.open(name, _FOLDER, dir_fd=here))
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return
            raise
        with suppress(FileExistsError):
            os.mkdir(name, dir_fd=there)
        stack.callback(os.close, there := os.open(name, _FOLDER, dir_fd=there))
        _copy_folder(job, here, there, prefix, names)


def _copy(here: int, there: int, name: str, head: str) -> Copy | None:
    try:
        original = os.open(name, _READ, dir_fd=here)
    except OSError as error:
        if error.errno == errno.ELOOP:
            return _copy_link(here, there, name, head)
        if error.errno in (errno.ENOENT, errno.ENXIO):
            return None
        raise
    try:
        status = os.fstat(original)
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError
        if not stat.S_ISREG(status.st_mode):
            return None
        copy = os.open(name, _CREATE, status.st_mode & 0o777, dir_fd=there)
        try:
            return _copy_bytes(original, copy, status, head)
        finally:
            os.close(copy)
    finally:
        os.close(original)


def _copy_bytes(original: int, copy: int, status: os.stat_result, head: str) -> Copy:
    mode, size, done = status.st_mode & KEPT_MODE_BITS, status.st_size, 0
    digest = blob_digest(size, head)
    while done < size:
        if not (chunk := os.pread(original, min(size - done, _CHUNK), done)):
            os.ftruncate(copy, 0)  # The user has just saved a shorter text.
            return _copy_bytes(original, copy, os.fstat(original), head)
        written = os.pwrite(copy, chunk, done)
        digest.update(chunk[:written])
        done += written
    if (made := os.fstat(copy)).st_mode != mode:
        os.fchmod(copy, stat.S_IMODE(mode))
        made = os.fstat(copy)
    return Copy(mode, digest.hexdigest(), made)


def _copy_link(here: int, there: int, name: str, head: str) -> Copy:
    leads_to = os.fsencode(os.readlink(name, dir_fd=here))
    os.symlink(leads_to, name, dir_fd=there)
    digest = blob_digest(len(leads_to), head)
    digest.update(leads_to)
    return Copy(stat.S_IFLNK, digest.hexdigest(), os.lstat(name, dir_fd=there))


def git_mode(mode: int) -> int:
    if stat.S_ISLNK(mode):
        return stat.S_IFLNK
    return 0o100755 if mode & stat.S_IXUSR else 0o100644


def index_of(
    tree: Mapping[str, tuple[int, str]],
    copies: Mapping[str, Copy],
    uncommitted: Collection[str],
    head: str,
) -> bytes:
    """An index in git's format 3 that holds `tree`, and knows the unchanged copies by their times.

    Git could learn those only by reading every file again, and a sandboxed `git status` cannot save
    what it learns. A file that a sparse checkout leaves out is marked so here too.
    """
    parts = [b"DIRC", struct.pack(">II", 3, len(tree))]
    for path, (mode, blob) in tree.items():
        name, is_clean = os.fsencode(path), mode != GITLINK and path not in uncommitted
        length = min(len(name), 0xFFF)
        if is_clean and (copy := copies.get(path)):
            numbers, flags = _numbers(copy.status, mode), length.to_bytes(2)
        else:
            numbers = _INDEX_ENTRY.pack(0, 0, 0, 0, 0, 0, mode, 0, 0, 0)
            sparse = struct.pack(">HH", length | _EXTENDED, _SKIP_WORKTREE)
            flags = sparse if is_clean else length.to_bytes(2)
        entry = b"".join((numbers, bytes.fromhex(blob), flags, name))
        parts += (entry, bytes(8 - len(entry) % 8))
    data = b"".join(parts)
    kind = hashlib.sha1 if len(head) == 40 else hashlib.sha256
    return data + kind(data, usedforsecurity=False).digest()


def _numbers(status: os.stat_result, mode: int) -> bytes:
    return _INDEX_ENTRY.pack(
        *divmod(status.st_ctime_ns, 10**9),
        *divmod(status.st_mtime_ns, 10**9),
        status.st_dev & _LOW,
        status.st_ino & _LOW,
        mode,
        status.st_uid,
        status.st_gid,
        status.st_size & _LOW,
    )
