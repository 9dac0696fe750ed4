"""Read files, and change several as one: all of them or none.

Paths here are real: the caller resolved their links and checked that it may use them. A sandboxed
command can swap a link in after that check, so each path is opened a name at a time, and a link on
the way is an error. A link that is the last name is itself the file.
"""

import errno
import hashlib
import logging
import os
import secrets
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 64 << 20
# O_PATH needs no permission to read the folder, only to pass through it.
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
# O_NONBLOCK, so that a FIFO in a file's place cannot hang the call.
_FILE = os.O_NOFOLLOW | os.O_NONBLOCK


@dataclass(frozen=True, slots=True)
class Content:
    """A file's bytes, a link's target, or for a folder nothing."""

    data: bytes
    # As `st_mode`. None is an ordinary file that has yet to get the usual permissions.
    mode: int | None = None

    @property
    def is_file(self) -> bool:
        return self.mode is None or stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        return self.mode is not None and stat.S_ISLNK(self.mode)

    @property
    def is_folder(self) -> bool:
        return self.mode is not None and stat.S_ISDIR(self.mode)


@dataclass(frozen=True, slots=True)
class Change:
    """None stands for a path where nothing is."""

    path: Path
    before: Content | None
    after: Content | None
    moved_from: Path | None = None
    by_editor: bool = False  # Then `before` is a buffer's text, in the encoding that we suppose.


class StaleError(Exception):
    """A file no longer holds what a change to it was based on."""


@contextmanager
def open_folder(path: Path) -> Iterator[int]:
    descriptor = os.open("/", _FOLDER)
    try:
        for name in path.parts[1:]:
            parent, descriptor = descriptor, os.open(name, _FOLDER, dir_fd=descriptor)
            os.close(parent)
        yield descriptor
    finally:
        os.close(descriptor)


def read_content(path: Path) -> Content | None:
    try:
        with open_folder(path.parent) as folder:
            return read_entry(folder, path.name or ".")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def read_entry(folder: int, name: str, mode: int = 0) -> Content:
    """`mode` is its `st_mode`, if the caller has just looked."""
    mode = mode or os.lstat(name, dir_fd=folder).st_mode
    if stat.S_ISDIR(mode):
        return Content(b"", mode)
    if stat.S_ISLNK(mode):
        return Content(os.fsencode(os.readlink(name, dir_fd=folder)), stat.S_IFLNK)
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "Not a regular file")
    file = os.open(name, os.O_RDONLY | _FILE, dir_fd=folder)
    try:
        if (size := os.fstat(file).st_size) > MAX_FILE_BYTES:
            raise OSError(errno.EFBIG, f"Larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        # Files in /proc claim to be empty. They may have no end, and show what the sandbox hides.
        data = os.read(file, size)
        while len(data) < size and (more := os.read(file, size - len(data))):
            data += more
        return Content(data, mode)
    finally:
        os.close(file)


def has_other_names(path: Path) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_nlink > 1


def aside_name(path: Path, token: str) -> str:
    """What a file that is being removed is called, until its whole change is complete."""
    return f".treadle-{token}-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}"


def write_changes(
    changes: Sequence[Change], *, in_place: bool = True, token: str = ""
) -> list[Change]:
    """Make the changes, or raise `OSError` or `StaleError` with everything as it was.

    A file edited `in_place` keeps its owner, attributes and hard links, and one that is read-only
    refuses. The result is what was done: with the folders that had to be made, and all modes known.
    """
    for change in changes:
        if read_content(change.path) != change.before:
            raise StaleError(str(change.path))
    with ExitStack() as folders:
        transaction = _Transaction(folders, in_place, token or secrets.token_hex(6))
        # Removals go first, so that a file can give way to a folder of the same name.
        for change in sorted(changes, key=lambda change: change.after is not None):
            try:
                transaction.make(change)
            except OSError as error:
                transaction.roll_back()
                raise OSError(error.errno, error.strerror, str(change.path)) from None
        transaction.commit()
        return transaction.done


class _Transaction:
    """What is removed is only set aside until the end, so going back needs no disk space."""

    def __init__(self, stack: ExitStack, in_place: bool, token: str) -> None:
        self.stack = stack
        self.token = token
        self.in_place = in_place
        self.done: list[Change] = []
        self.folders: dict[Path, int] = {}
        self.set_aside: dict[Path, str] = {}
        self.reversals: list[Callable[[], object]] = []

    def make(self, change: Change) -> None:
        path, before, after = change.path, change.before, change.after
        folder = self._folder(path.parent)
        if before and after and self.in_place and before.is_file and before.mode == after.mode:
            self._rewrite(path, before.data, after.data)
        elif before and after and before.is_folder and after.is_folder:
            _set_folder_mode(folder, path.name, after)
            self.reversals.append(partial(_set_folder_mode, folder, path.name, before))
        else:
            if before and before.is_folder:
                os.rmdir(path.name, dir_fd=folder)
                self.reversals.append(partial(_create, folder, path.name, before))
            elif before:
                self.set_aside[path] = aside_name(path, self.token)
                self._rename(path, path.with_name(self.set_aside[path]))
            if after and not self._move(change, after):
                self._create(path, after)
        if after and after.mode is None:
            after = Content(after.data, os.lstat(path.name, dir_fd=folder).st_mode)
        self.done.append(Change(path, before, after, change.moved_from))

    def commit(self) -> None:
        for path, name in self.set_aside.items():
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=self.folders[path.parent])

    def roll_back(self) -> None:
        for reverse in reversed(self.reversals):
            try:
                reverse()
            except OSError:
                log.exception("could not take back part of a failed change")

    def _folder(self, path: Path) -> int:
        if path not in self.folders:
            parent = None if path == path.parent else self._folder(path.parent)
            name = path.name or "/"
            try:
                descriptor = os.open(name, _FOLDER, dir_fd=parent)
            except FileNotFoundError:
                os.mkdir(name, dir_fd=parent)
                self.reversals.append(partial(os.rmdir, name, dir_fd=parent))
                descriptor = os.open(name, _FOLDER, dir_fd=parent)
                self.done.append(Change(path, None, Content(b"", os.fstat(descriptor).st_mode)))
            self.stack.callback(os.close, descriptor)
            self.folders[path] = descriptor
        return self.folders[path]

    def _rename(self, source: Path, target: Path) -> None:
        here, there = self.folders[source.parent], self.folders[target.parent]
        os.rename(source.name, target.name, src_dir_fd=here, dst_dir_fd=there)
        self.reversals.append(
            partial(os.rename, target.name, source.name, src_dir_fd=there, dst_dir_fd=here)
        )

    def _move(self, change: Change, after: Content) -> bool:
        """Move the file itself where that can be done, so that it keeps all but its name."""
        source = change.moved_from
        if source is None or source not in self.set_aside or not after.is_file:
            return False
        here, there = self.folders[source.parent], self.folders[change.path.parent]
        moved = read_entry(here, self.set_aside[source])
        if moved.mode != after.mode or os.fstat(here).st_dev != os.fstat(there).st_dev:
            return False
        # Creating the target first claims its name, since a rename would overwrite.
        self._create(change.path, Content(b""))
        self._rename(source.with_name(self.set_aside[source]), change.path)
        self.reversals.pop(-2)
        if moved.data != after.data:
            self._rewrite(change.path, moved.data, after.data)
        return True

    def _create(self, path: Path, content: Content) -> None:
        folder = self.folders[path.parent]
        _create(folder, path.name, content)
        remove = os.rmdir if content.is_folder else os.unlink
        self.reversals.append(partial(remove, path.name, dir_fd=folder))

    def _rewrite(self, path: Path, old: bytes, new: bytes) -> None:
        opener = partial(os.open, path.name, os.O_WRONLY | _FILE, dir_fd=self.folders[path.parent])
        descriptor = opener()
        self.reversals.append(lambda: _overwrite(opener(), old))
        _overwrite(descriptor, new)


def _overwrite(descriptor: int, data: bytes) -> None:
    # Truncating last keeps the file's blocks, so that a full disk can take the old bytes back.
    with open(descriptor, "wb") as file:
        file.write(data)
        file.truncate()


def _create(folder: int, name: str, content: Content) -> None:
    if content.is_link:
        os.symlink(content.data, name, dir_fd=folder)
    elif content.is_folder:
        os.mkdir(name, dir_fd=folder)
        _set_folder_mode(folder, name, content)
    else:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(name, flags, 0o666 if content.mode is None else 0o600, dir_fd=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(content.data)
                file.flush()
                if content.mode is not None:
                    os.fchmod(descriptor, stat.S_IMODE(content.mode))
        except OSError:
            os.unlink(name, dir_fd=folder)
            raise


def _set_folder_mode(folder: int, name: str, content: Content) -> None:
    assert content.mode is not None
    descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | _FILE, dir_fd=folder)
    try:
        os.fchmod(descriptor, stat.S_IMODE(content.mode))
    finally:
        os.close(descriptor)
