"""Makes a change to several files whole or absent, even if the server is killed halfway.

Before each write, what it replaces is appended to a file that the writer keeps locked. The file is
removed once the change is complete, so one that nobody has locked is a change to take back.
"""

import fcntl
import logging
import marshal
import os
import secrets
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self

from app_server.home import Home
from app_server.workspace import ROLLBACKS
from app_server.workspace.files import (
    Change,
    Content,
    StaleError,
    aside_name,
    open_folder,
    read_content,
    write_changes,
)
from app_server.workspace.merging import ConflictError, carry_over

log = logging.getLogger(__name__)


class Rollback:
    """Leave its block once the change is complete, or has been taken back."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self.token = secrets.token_hex(6)  # Names the files that the change sets aside.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._discard()

    def expect(self, changes: Sequence[Change]) -> None:
        """It blocks. With no room for this, the change is made without it."""
        try:
            new_folders: set[Path] = set()
            for change in changes:
                folder = change.path.parent
                while change.after and folder not in new_folders and not os.path.isdir(folder):
                    new_folders.add(folder)
                    folder = folder.parent
            made = [Change(x, None, Content(b"", 0o40755)) for x in sorted(new_folders)]
            # In the order of the writes, since they are taken back in reverse.
            removals = [change for change in changes if change.after is None]
            for change in (*removals, *made, *(change for change in changes if change.after)):
                self._append(change)
            self._file.flush()
        except OSError:
            log.exception("a change cannot be made safe from a crash")
            self._discard()

    def _append(self, change: Change) -> None:
        sides = [side for side in (change.before, change.after) if side]
        before, after = (
            (len(x.data), x.mode) if x else None for x in (change.before, change.after)
        )
        marshal.dump((str(change.path), before, after, change.by_editor), self._file)
        self._file.writelines(side.data for side in sides)

    @cached_property
    def _file(self) -> IO[bytes]:
        """It is locked before it gets its name, or it could be taken for a dead process's."""
        draft = self._home.folder(ROLLBACKS) / f".{self.token}"
        file = draft.open("wb")
        fcntl.flock(file, fcntl.LOCK_EX)
        draft.rename(draft.with_name(self.token))
        return file

    def _discard(self) -> None:
        if file := vars(self).pop("_file", None):
            (self._home.private / ROLLBACKS / self.token).unlink(missing_ok=True)
            with suppress(OSError):
                file.close()


def roll_back_abandoned(home: Home) -> None:
    """It blocks. What the user has changed since the crash is merged around, or else left."""
    for path in (home.private / ROLLBACKS).glob("[!.]*"):
        with suppress(FileNotFoundError, BlockingIOError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not path.exists():  # It was completed just now.
                continue
            for change in reversed(list(_read(file))):
                try:
                    _take_back(change, path.name)
                except (OSError, StaleError, ConflictError) as error:
                    log.warning("%s was left as a crash had left it: %r", change.path, error)
            path.unlink()


def _read(file: IO[bytes]) -> Iterator[Change]:
    def content(side: Any) -> Content | None:
        if side and len(data := file.read(side[0])) < side[0]:
            raise EOFError
        return Content(data, side[1]) if side else None

    with suppress(EOFError, ValueError):  # An entry that is cut short was never acted on.
        while True:
            path, before, after, by_editor = marshal.load(file)
            yield Change(Path(path), content(before), content(after), by_editor=by_editor)


def _take_back(change: Change, token: str) -> None:
    path, before, after = change.path, change.before, change.after
    current = read_content(path)
    if change.by_editor and not (current and after and current.data == after.data):
        return  # The editor had not saved it.
    if current is None or _is_part_written(current, change):
        wanted = before
    elif after and after.is_folder and current.is_folder and not before:
        wanted = None
    else:
        wanted = carry_over(after, before, current)
    aside = path.with_name(aside_name(path, token))
    if wanted != current:
        write_changes([Change(path, current, wanted)], in_place=not os.path.lexists(aside))
    with suppress(FileNotFoundError, NotADirectoryError), open_folder(path.parent) as folder:
        if wanted == before and read_content(aside) == before:
            # The file itself has kept its owner, attributes and other names.
            os.rename(aside.name, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        else:
            os.unlink(aside.name, dir_fd=folder)


def _is_part_written(current: Content, change: Change) -> bool:
    """Whether it holds some or all of the new bytes, and then only what was there before."""
    before, after = change.before, change.after
    if not (after and after.is_file and current.is_file):
        return False
    if after.data.startswith(current.data):
        return True
    sizes = range(len(current.data))
    done = bisect_left(
        sizes, True, key=lambda size: not after.data.startswith(current.data[: size + 1])
    )
    return before is not None and current.data[done:] == before.data[done:]
