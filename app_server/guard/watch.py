"""Checks, during and after one command or patch, the repositories that it is able to write."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from app_server.guard.control_files import (
    BLOCKED,
    ControlFiles,
    put_right,
    read_control_files,
    set_aside,
    with_inner_folders,
)
from app_server.sandbox.access import Access, git_folders, is_within

Identity = tuple[int, int]  # Unlike a path, it lasts when a folder above is renamed.


def identity(path: str) -> Identity:
    try:
        status = os.lstat(path)
    except OSError:
        return 0, 0
    return status.st_dev, status.st_ino


class Watch:
    def __init__(
        self, access: Access, entries: Sequence[str], absent: Sequence[str], *, enforced: bool
    ) -> None:
        """`entries` are the `.git`s as of now, and `absent` the files that must not appear.

        Unless the read-only rules inside a writable root are `enforced`, all there is checked.
        """
        self.access = access
        self._absent = absent
        # A read-only rule cannot be mounted on what does not exist.
        read_only = (x for x, mode in access.rules.items() if mode == "read" and x not in absent)
        unmade = (x for x in read_only if access.mode(os.path.dirname(x)) == "write")
        self._ruled_out = [x for x in unmade if not os.path.lexists(x)]
        self._open_roots = [] if enforced else [str(root) for root in access.writable_roots]
        self._entries = set(map(identity, entries))
        folders = {folder for entry in entries for folder in git_folders(entry)}
        places = (*folders, *(f"{x}/hooks" for x in folders if os.path.isdir(f"{x}/hooks")))
        # A change in one of these is the user's.
        self._sealed = {identity(x) for x in places if not self._can_write(x)}
        self._before: dict[Identity, ControlFiles] = {
            identity(folder): read_control_files(folder) for folder in self._writable(entries)
        }

    def new_among(self, entries: Iterable[str]) -> list[str]:
        return [x for x in entries if identity(x) not in self._entries and self._can_write(x)]

    def check(self, entries: Sequence[str]) -> list[str]:
        """Returns a sentence for each thing that it found."""
        blocked, failures = [], []
        strays = [path for path in (*self._absent, *self._ruled_out) if os.path.lexists(path)]
        strays += filter(self._leads_out_of_sight, self.new_among(entries))
        for path in strays:
            try:
                set_aside(Path(path))
                blocked.append(path)
            except OSError as error:
                failures.append((path, error))
        for folder in self._writable(entries):
            before = self._before.get(identity(folder), {})
            hooks_sealed = identity(f"{folder}/hooks") in self._sealed
            try:
                blocked += put_right(folder, before, self._can_write, hooks_sealed=hooks_sealed)
            except OSError as error:
                failures.append((folder, error))
        return [
            f"{path!r} was made, though the sandbox's rules say that it is read-only. It is kept "
            f"as a {BLOCKED} file, which the user can rename once the running commands have ended."
            if path in self._ruled_out
            else f"{path!r} was changed so that git could run a program outside the sandbox. The "
            f"change is undone, and kept beside it as a {BLOCKED} file. If the user made it, they "
            "can rename that back once the running commands have ended."
            for path in blocked
        ] + [
            f"{path!r} may now make git run a program, and could not be put right "
            f"({error.strerror}). Look at it before you use git there."
            for path, error in failures
        ]

    def _can_write(self, path: str) -> bool:
        in_open_root = any(is_within(path, root) for root in self._open_roots)
        return in_open_root or self.access.mode(path) == "write"

    def _leads_out_of_sight(self, entry: str) -> bool:
        """Such as into the private caches, which commands write and nothing checks."""
        return any(self.access.mode(folder) == "hidden" for folder in git_folders(entry))

    def _writable(self, entries: Iterable[str]) -> Iterator[str]:
        for folder in dict.fromkeys(x for entry in entries for x in git_folders(entry)):
            if self._can_write(folder) and identity(folder) not in self._sealed:
                yield from with_inner_folders(folder)
