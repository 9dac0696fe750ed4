"""A folder tree as last seen, with each file's bytes in the repository. Every call here blocks.

What is left out (bulk, too large, unreadable, `.git`) is still listed by name. That is what stops a
file that merely comes into view from passing for a new one, which an undo would delete.
"""

import heapq
import os
import stat
import sys
import time
from collections.abc import Callable, Container
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from app_server.sandbox.access import Access
from app_server.workspace.checkpoints import coverage
from app_server.workspace.checkpoints.coverage import BULK, IGNORED, SOURCE, Tracked
from app_server.workspace.checkpoints.ignoring import not_ignored
from app_server.workspace.checkpoints.listings import Amendments, Entry, Listing
from app_server.workspace.checkpoints.record import Version, folders_above, is_folder
from app_server.workspace.dirty_folders import DirtyFolders
from app_server.workspace.files import Content, open_folder, read_entry

_MAX_ENTRIES = 500_000
_IN_DOUBT = 0


class TreeSpec(NamedTuple):
    """What a tree covers."""

    root: Path
    hidden: frozenset[str]
    max_file_bytes: int
    max_bytes: int


def hidden_paths(access: Access) -> frozenset[str]:
    return frozenset(path for path, mode in access.rules.items() if mode == "hidden")


class Difference(NamedTuple):
    """None stands for a path where nothing is."""

    before: Entry | None
    after: Entry | None

    @property
    def is_covered(self) -> bool:
        before, after = self
        return not ((before and not before.version) or (after and not after.version))


class _Visit(NamedTuple):
    """Of two visits to one folder, the one that sorts first is made."""

    folder: str
    reported: bool  # False for a folder that has only come into view: what it holds is not new.
    shallow: bool  # False if the folders inside must be read too, as when ignore rules change.


Store = Callable[[Content, Version | None], Version]


class Tree:
    def __init__(
        self,
        spec: TreeSpec,
        tracked: Tracked | None = None,
        listings: dict[str, Listing] | None = None,
    ) -> None:
        """Without `tracked`, all that git ignores is left out."""
        self.spec = spec
        self.root = str(spec.root)
        self.tracked = tracked
        self.listings: dict[str, Listing] = {}
        self.amendments: Amendments = {}  # Since whoever keeps the listings last took them.
        self.dirty_folders = DirtyFolders()
        self.unwatched: set[str] = set()
        self.newly_in_view: set[str] = set()  # Folders that the last scan read and did not compare.
        self.entry_count = self.ignored_count = self.byte_count = self.files_read = 0
        self.lacked_room = False  # Whether a file was left out because the disk is nearly full.
        self.all_in_doubt = True
        # A heap of the folders still to be read. A scan that is cancelled leaves some.
        self.pending: list[_Visit] = []
        for folder, listing in (listings or {}).items():
            self.set_listing(folder, listing)
            self.watch(folder)
            self.watch_entries(folder)
            # Git may have come to track what was left out here.
            if any(x.zone != SOURCE and not x.version for x in listing.entries.values()):
                heapq.heappush(self.pending, _Visit(folder, True, True))

    def scan(
        self, store: Store, check_cancelled: Callable[[], None], room: int = sys.maxsize
    ) -> dict[str, Difference]:
        """Bring the tree up to date, storing at most `room` bytes, and say what has changed."""
        return _Scan(self, store, room).run(check_cancelled)

    def entry(self, path: str) -> Entry | None:
        folder, _, name = path.rpartition("/")
        listing = self.listings.get(folder or "/")
        return listing.entries.get(name) if listing else None

    def left_out_part(self, path: str) -> str | None:
        """The path, or the folder above it, that is left out. None if a change there is seen."""
        if path.rpartition("/")[0] in self.newly_in_view:
            return path
        for step in (path, *folders_above(path)):
            if entry := self.entry(step):
                return None if entry.version else step
            if step == self.root:
                break
        return None

    def blobs(self) -> set[str]:
        entries = (entry for each in self.listings.values() for entry in each.entries.values())
        return {entry.version.blob for entry in entries if entry.version and entry.version.blob}

    def set_listing(self, folder: str, listing: Listing | None) -> None:
        for sign, counted in ((-1, self.listings.pop(folder, None)), (1, listing)):
            entries = list(counted.entries.values()) if counted else []
            self.entry_count += sign * len(entries)
            self.ignored_count += sign * sum(e.zone == IGNORED for e in entries)
            self.byte_count += sign * sum(e.version.size for e in entries if e.version)
        if listing:
            self.listings[folder] = listing
        else:
            self.unwatched.discard(folder)

    def watch(self, folder: str) -> None:
        if self.dirty_folders.watch(folder, folder):
            self.unwatched.discard(folder)
        else:
            self.unwatched.add(folder)

    def watch_entries(self, folder: str) -> None:
        for name, entry in self.listings[folder].entries.items():
            # A write through another of a file's names raises no event here.
            if entry.has_other_names:
                self.unwatched.add(folder)
            elif entry.is_folder and entry.version is None and name != ".git":
                self.dirty_folders.watch(f"{folder}/{name}", folder)


class _Place(NamedTuple):
    """A folder that is being read."""

    descriptor: int
    zone: int
    wanted: Container[str]  # The names that git does not ignore.
    tracked: Callable[[], Container[str]]
    is_crowded: bool


class _Scan:
    def __init__(self, tree: Tree, store: Store, room: int) -> None:
        self.tree = tree
        self.store = store
        self.room = self.room_at_first = room
        self.growth = 0  # Of the folder that is being read, which the tree has yet to count.
        self.differences: dict[str, Difference] = {}
        self.done: set[str] = set()
        self.found_links = False

    def run(self, check_cancelled: Callable[[], None]) -> dict[str, Difference]:
        tree, root = self.tree, self.tree.root
        written = tree.dirty_folders.drain()
        everything = written is None or tree.all_in_doubt or root not in tree.listings
        tree.all_in_doubt, tree.newly_in_view = False, set()
        for folder in written or ():
            self._queue(folder)
        for path in tree.tracked.refresh() if tree.tracked else ():
            if (entry := tree.entry(path)) and not entry.version:
                self._queue(os.path.dirname(path))
        self._queue_changed({root, *(tree.listings if everything else tree.unwatched)})
        self._read_queued(check_cancelled)
        if self.found_links and not everything:
            self._queue_changed(tree.listings.keys() - self.done)
            self._read_queued(check_cancelled)
        return self.differences

    def _queue(self, folder: str, *, deep: bool = False, silent: bool = False) -> None:
        heapq.heappush(self.tree.pending, _Visit(folder, not silent, not deep))

    def _queue_changed(self, folders: set[str]) -> None:
        for folder in folders:
            listing = self.tree.listings.get(folder)
            if listing is None or not _is_current(folder, listing):
                self._queue(folder, silent=listing is None)

    def _read_queued(self, check_cancelled: Callable[[], None]) -> None:
        """A parent sorts before its children, and so decides whether they are still there."""
        while self.tree.pending:
            check_cancelled()
            folder, reported, shallow = heapq.heappop(self.tree.pending)
            entry = self.tree.entry(folder)
            is_covered = folder == self.tree.root or (entry and is_folder(entry.version))
            if folder not in self.done and is_covered:
                self.done.add(folder)
                zone = entry.zone if entry else SOURCE
                self._read(folder, zone, deep=not shallow, silent=not reported)

    def _read(self, folder: str, zone: int, *, deep: bool, silent: bool) -> None:
        tree = self.tree
        tree.watch(folder)
        old = tree.listings.get(folder, Listing(_IN_DOUBT, {})).entries
        try:
            listing = self._list(folder, zone, old)
        except (FileNotFoundError, NotADirectoryError):
            listing = Listing(_IN_DOUBT, {})
        except PermissionError:
            if entry := tree.entry(folder):
                self.differences[folder] = Difference(entry, entry._replace(version=None))
            tree.unwatched.add(folder)
            return
        finally:
            self.growth = 0
        tree.set_listing(folder, listing)
        tree.watch_entries(folder)
        if silent:
            tree.newly_in_view.add(folder)
        new, prefix = listing.entries, folder.rstrip("/")
        amended = (tree.amendments.get(folder) or (0, {}))[1]
        tree.amendments[folder] = listing.stamp, amended
        deep |= _rules(old) != _rules(new)
        for name in old.keys() | new.keys():
            before, after = old.get(name), new.get(name)
            if before is after and not deep:
                continue
            path, amended[name] = f"{prefix}/{name}", after
            if not silent:
                self._compare(path, before, after)
            if after and is_folder(after.version):
                is_another = before and (before.zone, before.inode) != (after.zone, after.inode)
                if deep or is_another or path not in tree.listings:
                    was_left_out = before is not None and before.version is None
                    self._queue(path, deep=deep or bool(is_another), silent=silent or was_left_out)
            elif path in tree.listings:
                self._drop(path, is_gone=after is None or not after.is_folder)

    def _list(self, folder: str, zone: int, old: dict[str, Entry]) -> Listing:
        with open_folder(Path(folder)) as passage:
            descriptor = os.open(".", os.O_RDONLY, dir_fd=passage)
        try:
            stamp = _reliable_stamp(os.fstat(descriptor))
            names = os.listdir(descriptor)
            wanted = not_ignored(folder, names) if zone == SOURCE else ()
            tracked = cache(partial(self.tree.tracked.near, folder)) if self.tree.tracked else tuple
            place = _Place(descriptor, zone, wanted, tracked, len(names) > coverage.BULK_ENTRIES)
            entries, prefix = {}, folder.rstrip("/")
            for name in names:
                if (path := f"{prefix}/{name}") not in self.tree.spec.hidden:
                    try:
                        entries[name] = self._entry(place, path, name, old.get(name))
                    except FileNotFoundError:
                        continue
            return Listing(stamp, entries)
        finally:
            os.close(descriptor)

    def _entry(self, place: _Place, path: str, name: str, old: Entry | None) -> Entry:
        status = os.lstat(name, dir_fd=place.descriptor)
        is_a_folder = stat.S_ISDIR(status.st_mode)
        if name == ".git":
            return Entry(_IN_DOUBT, status.st_ino, 0, 0, is_a_folder, False, SOURCE, None)
        stamp = _stamp(status)
        zone = SOURCE if name in place.wanted else self._ignored_zone(place, path, status, old)
        if old and old.stamp == stamp and old.zone == zone and old.version:
            return old
        version, was_covered = None, bool(old and old.version)
        if is_a_folder:
            has_room = was_covered or self.tree.entry_count < _MAX_ENTRIES
            wanted = zone != BULK or path in place.tracked()
            version = Version(status.st_mode) if wanted and has_room else None
        # A file that is changed and put out of view by one command can still be taken back.
        elif (
            (zone != BULK or was_covered)
            and self._fits(name, status.st_size, zone, old)
            and (content := _read_if_possible(place.descriptor, name, status.st_mode))
        ):
            version = self.store(content, old.version if old else None)
            stamp = _reliable_stamp(status)
            self.growth += version.size - (old.version.size if old and old.version else 0)
            self.room -= version.size
            self.tree.files_read += 1
        linked = version is not None and not is_a_folder and status.st_nlink > 1
        self.found_links |= linked and not (old and old.has_other_names)
        facts = status.st_ino, status.st_mtime_ns, status.st_size, is_a_folder, linked
        entry = Entry(stamp, *facts, zone, version)
        return old if old and old == entry else entry

    def _ignored_zone(
        self, place: _Place, path: str, status: os.stat_result, old: Entry | None
    ) -> int:
        if self.tree.tracked is None:
            return BULK
        is_a_folder = stat.S_ISDIR(status.st_mode)
        if not is_a_folder and path in place.tracked():
            return SOURCE
        if place.zone == BULK:
            return BULK
        if old and old.is_folder and is_a_folder and old.zone != SOURCE:
            return old.zone
        is_full = self.tree.ignored_count >= coverage.MAX_IGNORED_ENTRIES
        if place.zone == IGNORED and (place.is_crowded or is_full):
            return BULK
        if is_a_folder:
            return BULK if is_full or coverage.is_bulk(path) else IGNORED
        return BULK if status.st_size > coverage.MAX_IGNORED_FILE_BYTES else IGNORED

    def _fits(self, name: str, size: int, zone: int, old: Entry | None) -> bool:
        spec, version = self.tree.spec, old and old.version
        left = (
            spec.max_bytes - self.tree.byte_count - self.growth + (version.size if version else 0)
        )
        spare = 0 if version else coverage.room_to_leave(name, size, spec.max_bytes, zone)
        if size > spec.max_file_bytes or size + spare > left:
            return False
        if self.room >= spec.max_bytes:
            return True
        spare = 0 if version else coverage.room_to_leave(name, size, self.room_at_first, zone)
        # Trying again at each scan what the disk had no room for would fill it bit by bit.
        is_retry = old and not version and old.size == size and old.zone == zone
        fits = size + spare <= self.room and not is_retry
        self.tree.lacked_room |= not fits
        return fits

    def _compare(self, path: str, before: Entry | None, after: Entry | None) -> None:
        if before and after and before.version and after.version:
            differs = before.version != after.version
        elif before and after:
            facts = [(each.inode, each.modified, each.size) for each in (before, after)]
            both_left_out = before.version == after.version
            differs = before.stamp != after.stamp if both_left_out else facts[0] != facts[1]
        else:
            differs = True
        if differs:
            self.differences[path] = Difference(before, after)

    def _drop(self, folder: str, *, is_gone: bool) -> None:
        listing = self.tree.listings.get(folder)
        self.tree.set_listing(folder, None)
        self.tree.amendments[folder] = None
        for name, entry in listing.entries.items() if listing else ():
            path = f"{folder}/{name}"
            if is_gone:
                self._compare(path, entry, None)
            if is_folder(entry.version):
                self._drop(path, is_gone=is_gone)


def _read_if_possible(folder: int, name: str, mode: int) -> Content | None:
    try:
        return read_entry(folder, name, mode)
    except FileNotFoundError:
        raise  # It has just gone, which is not the same as being left out.
    except OSError:
        return None


def _stamp(status: os.stat_result) -> int:
    return hash((status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino))


def _reliable_stamp(status: os.stat_result) -> int:
    """A second write within one tick of the disk's clock would leave the same stamp."""
    tick = 20_000_000 if status.st_ctime_ns % 1_000_000 else 2_000_000_000
    return _stamp(status) if time.time_ns() - status.st_ctime_ns > tick else _IN_DOUBT


def _is_current(folder: str, listing: Listing) -> bool:
    try:
        return _stamp(os.lstat(folder)) == listing.stamp and all(
            name == ".git" or _stamp(os.lstat(f"{folder}/{name}")) == entry.stamp
            for name, entry in listing.entries.items()
        )
    except OSError:
        return False


def _rules(entries: dict[str, Entry]) -> tuple[bool, Version | None]:
    """What decides which files are ignored, here and below."""
    return ".git" in entries, entries[".gitignore"].version if ".gitignore" in entries else None
