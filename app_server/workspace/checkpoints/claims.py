"""The paths that one sandboxed command may be changing now, from its keeper's notes. It blocks.

A note says only that a call was about to be made. Its claim lasts until the command has surely
finished with the path, and a scan has seen the result. A later change there is someone else's.
"""

import os
import stat
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from app_server.processes.keeper import notes
from app_server.processes.keeper.main import list_processes
from app_server.workspace.checkpoints.record import folders_above
from app_server.workspace.checkpoints.tree import Difference

_CALL_NANOSECONDS = 1_000_000_000  # By when a call is over, if inotify has not said so sooner.
# An event that comes later than this, for a file that is not held open, may be someone else's.
_EVENT_NANOSECONDS = 200_000_000
_BYTES_OF_MANY_NOTES = 256 << 10


class Note(NamedTuple):
    """A call, and what was at its path before it. The inode is 0 where nothing was."""

    kind: bytes
    time: int
    inode: int
    mode: int
    links: int
    size: int
    modified: int
    path: str


@dataclass(slots=True)
class Claim:
    first: Note | None  # None if a scan has looked at the path since.
    time: int
    # The closes, renames and removals that its calls cause, less those that inotify has counted.
    balance: int = 0
    is_unconfirmed: bool = False  # Whether no event will say that its last call is over.
    is_removal: bool = False  # Whether its last call, if that succeeded, left nothing there.
    former: str = ""  # Its name before a folder above it was renamed, which inotify still uses.
    moved_to: str = ""


class Claims:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.live: dict[str, Claim] = {}
        self.is_incomplete = False
        self.origins: dict[str, str] = {}  # For each path that was renamed to: its first name.
        self.born: list[str] = []  # Paths where nothing was, since this list was last emptied.
        self.contested: list[str] = []  # Claimed paths that someone else wrote too, likewise.
        self._folders: set[str] = set()  # Those that were renamed, from or to.
        self._inodes: dict[int, str] = {}  # Files that were written, and have other names.
        self._renames: list[tuple[str, str]] = []
        self._held: set[str] = set()
        self._still_held: set[str] = set()
        self._keeper = self._offset = self._scan_began = 0

    @property
    def has_news(self) -> bool:
        """Whether a scan could find something of this command's, or end a claim."""
        status = self.file.stat()
        has_grown = status.st_size > max(self._offset, notes.HEADER.size)
        return has_grown or not self.live.keys() <= self._held or _is_incomplete(status)

    @property
    def are_many(self) -> bool:
        """Whether the command has made thousands of calls, so that a scan may take long."""
        with suppress(OSError):
            return self.file.stat().st_size > _BYTES_OF_MANY_NOTES
        return False

    @property
    def held(self) -> set[str]:
        """The claimed files that the command had open when the last scan began."""
        return self._held & self.live.keys()

    def before_scan(self) -> None:
        self._scan_began = time.time_ns()
        self.read()
        self._held = self._open_files() if self.live else set()
        for path in self._held:
            if path not in self.live and self._under_renamed_folder(path):
                self.live[path] = Claim(None, self._scan_began, 1)

    def after_scan(self, events: Counter[str]) -> None:
        """This takes from `events` those that the command's own calls explain."""
        self._still_held = self._open_files() & self._held if self._held else set()
        self.read()
        for path, claim in self.live.items() if self._folders else ():
            if claim.former:
                self._explain(path, events, keep=int(path in self._still_held), name=claim.former)
        for source, target in self._renames:
            self._explain(source, events, keep=0)
            # A file that is renamed while open is closed under its new name. But if the rename has
            # not been reported yet, the old name still waits for that.
            claim = self.live[source]
            awaited = 0 if events[target] else min(claim.balance, 1)
            self.live[target].balance += claim.balance - awaited
            claim.balance = awaited
        self._renames.clear()
        for path in self.live.keys() & events.keys():
            self._explain(path, events, keep=int(path in self._still_held))

    def expire(self) -> None:
        for path, claim in list(self.live.items()):
            is_overdue = claim.time + _EVENT_NANOSECONDS < self._scan_began
            if claim.balance and is_overdue and path not in self._held:
                claim.balance, claim.is_unconfirmed = 0, True
            wait = _CALL_NANOSECONDS if claim.balance or claim.is_unconfirmed else 0
            if claim.time + wait < self._scan_began and path not in self._held:
                del self.live[path]
            elif claim.time < self._scan_began and (path in self._held or not wait):
                claim.first = None
        self._folders &= self.live.keys()
        self._inodes = {inode: path for inode, path in self._inodes.items() if path in self.live}
        self.origins = {path: was for path, was in self.origins.items() if path in self.live}

    def covers(self, path: str, difference: Difference) -> bool:
        if path in self.live or self._under_renamed_folder(path):
            return True
        return any(entry and entry.inode in self._inodes for entry in difference)

    def leaves_a_file(self, path: str) -> bool:
        """Whether something is at the path if the command's last call there succeeded."""
        claim = self.live.get(path)
        return bool(claim and not claim.is_removal and not self._under_renamed_folder(path))

    def contradicts(self, path: str, difference: Difference) -> bool:
        """Whether a changed file is where the command had tried to leave none."""
        claim = self.live.get(path)
        if not (claim and claim.is_removal and difference.after):
            return False
        return claim.time < self._scan_began and not self._under_renamed_folder(path)

    def came_second(self, path: str, difference: Difference) -> bool:
        """Whether someone else changed the path after the last scan, but before the command did."""
        claim, before = self.live.get(path), difference.before
        if claim is None or (note := claim.first) is None:
            return False
        claim.first = None
        if stat.S_ISDIR(note.mode) or note.links > 1 or self._under_renamed_folder(path):
            return False
        if before and (before.is_folder or before.has_other_names or before.inode in self._inodes):
            return False
        seen = (before.inode, before.modified, before.size) if before else (0, 0, 0)
        return seen != (note.inode, note.modified, note.size)

    def origin_of(self, path: str) -> str | None:
        for step in (path, *folders_above(path)) if self.origins else ():
            if step in self.origins:
                return self.origins[step] + path.removeprefix(step)
        return None

    def read(self) -> None:
        source = ""
        for note in self._new_notes():
            path = note.path
            if note.kind == notes.CONTESTED:
                self.contested += [path] * (path in self.live)
                continue
            if (claim := self.live.get(path)) is None:
                claim = self._claim(note)
            claim.time = note.time
            claim.is_unconfirmed = note.kind not in notes.REPORTED
            claim.balance += not claim.is_unconfirmed
            claim.is_removal = note.kind in (notes.REMOVE, notes.MOVE_FROM)
            if note.kind == notes.MOVE_FROM:
                source = path
                if stat.S_ISDIR(note.mode):
                    self._folders.add(path)
            elif note.kind == notes.MOVE_TO:
                self._rename(source, note)
            elif note.kind != notes.REMOVE and note.links > 1 and stat.S_ISREG(note.mode):
                self._inodes[note.inode] = path

    def _claim(self, note: Note) -> Claim:
        claim = self.live[note.path] = Claim(note, 0)
        folder, _, name = note.path.rpartition("/")
        if self._folders and (origin := self.origin_of(folder)):
            claim.former = f"{origin}/{name}"
        if not note.inode:
            self.born.append(note.path)
            if claim.former and claim.former not in self.live:
                self.born.append(claim.former)
        return claim

    def _rename(self, source: str, note: Note) -> None:
        target, claim = note.path, self.live[source]
        self._renames.append((source, target))
        claim.moved_to = claim.moved_to or target
        # A file that is rewritten by way of a new one, as by `sed -i`, keeps its origin.
        is_draft = claim.first and not claim.first.inode and source not in self.origins
        if not (is_draft and note.inode and self.origin_of(target)):
            self.origins[target] = self.origin_of(source) or source
        self.origins.pop(source, None)
        if source in self._folders:
            self._folders.add(target)

    def _new_notes(self) -> Iterator[Note]:
        with self.file.open("rb") as file:
            self.is_incomplete = _is_incomplete(os.fstat(file.fileno()))
            file.seek(self._offset)
            data, at = file.read(), 0
        if not self._offset and len(data) >= notes.HEADER.size:
            (self._keeper,), at = notes.HEADER.unpack_from(data), notes.HEADER.size
        done = at
        while (start := at + notes.NOTE.size) <= len(data):
            *facts, length = notes.NOTE.unpack_from(data, at)
            if (at := start + length) > len(data):
                break
            note = Note._make([*facts, os.fsdecode(data[start:at])])
            yield note
            if note.kind != notes.MOVE_FROM:  # The halves of a rename are read together.
                done = at
        self._offset += done

    def _explain(self, path: str, events: Counter[str], keep: int, name: str = "") -> None:
        claim, name = self.live[path], name or path
        explained = max(0, min(events[name], claim.balance - keep))
        claim.balance -= explained
        events[name] -= explained

    def _under_renamed_folder(self, path: str) -> bool:
        return bool(self._folders) and not self._folders.isdisjoint(folders_above(path))

    def _open_files(self) -> set[str]:
        """What the command's processes can write to with no further note."""
        if not os.path.exists(f"/proc/{self._keeper}"):
            return set()
        children: dict[int, list[int]] = {}
        for pid, parent in list_processes():
            children.setdefault(parent, []).append(pid)
        tree = children.pop(self._keeper, [])
        for pid in tree:
            tree += children.pop(pid, [])
        return {path for pid in tree for path in _writable_by(pid)}


def _writable_by(pid: int) -> Iterator[str]:
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if os.lstat(link := f"/proc/{pid}/fd/{name}").st_mode & stat.S_IWUSR:
                    yield os.readlink(link)
        with open(f"/proc/{pid}/maps", "rb") as maps:
            shared = [line.split(maxsplit=5) for line in maps if b" rw-s " in line]
        yield from (os.fsdecode(columns[-1].rstrip(b"\n")) for columns in shared)


def _is_incomplete(status: os.stat_result) -> bool:
    return stat.S_IMODE(status.st_mode) == notes.INCOMPLETE
