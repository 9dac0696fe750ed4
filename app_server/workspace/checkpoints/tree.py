"""A folder tree as last seen, with each file's bytes in the repository. Every call here blocks.

What is left out (ignored, too large, unreadable, `.git`) is still listed by name. That is what
stops a file that merely comes into view from passing for a new one, which an undo would delete.
"""

import hashlib
import heapq
import json
import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from app_server.sandbox.access import Access
from app_server.workspace.checkpoints.ignoring import not_ignored
from app_server.workspace.checkpoints.record import Changes, Step, Version, is_folder
from app_server.workspace.dirty_folders import DirtyFolders
from app_server.workspace.files import Content, open_folder, read_entry

_MAX_ENTRIES = 500_000
_WORTH_SAVING = 200  # Files read, after which a later process should be spared reading them.
_IN_DOUBT = 0


class TreeSpec(NamedTuple):
    """What a tree covers."""

    root: Path
    hidden: frozenset[str]
    max_file_bytes: int
    max_bytes: int


def hidden_paths(access: Access) -> frozenset[str]:
    return frozenset(path for path, mode in access.rules.items() if mode == "hidden")


class Entry(NamedTuple):
    stamp: int  # Differs whenever the file does.
    inode: int
    modified: int
    has_other_names: bool
    version: Version | None  # None if it is left out.


class Listing(NamedTuple):
    stamp: int
    entries: dict[str, Entry]


class _Visit(NamedTuple):
    """Of two visits to one folder, the one that sorts first is made."""

    folder: str
    reported: bool  # False for a folder that has only come into view: what it holds is not new.
    shallow: bool  # False if the folders inside must be read too, as when ignore rules change.


Store = Callable[[Content], Version]


class Tree:
    def __init__(self, spec: TreeSpec, saved_in: Path | None = None) -> None:
        """`saved_in` is a folder for listings that stay good as long as the stored bytes do."""
        self.spec = spec
        self.saved_in = saved_in
        key = repr((*spec._replace(hidden=frozenset()), sorted(spec.hidden)))
        self._file = saved_in and saved_in / hashlib.sha256(key.encode()).hexdigest()
        self.listings: dict[str, Listing] = {}
        self.dirty_folders = DirtyFolders()
        self.unwatched: set[str] = set()
        self.entry_count = self.byte_count = self.files_read = 0
        self._load()
        self.all_in_doubt = True
        # A heap of the folders still to be read. A scan that is cancelled leaves some.
        self.pending: list[_Visit] = []

    def scan(self, store: Store, check_cancelled: Callable[[], None]) -> Changes:
        """Bring the tree up to date, and say what has changed since the last scan, if any."""
        return _Scan(self, store).run(check_cancelled)

    def set_listing(self, folder: str, listing: Listing | None) -> None:
        for sign, counted in ((-1, self.listings.pop(folder, None)), (1, listing)):
            entries = list(counted.entries.values()) if counted else []
            self.entry_count += sign * len(entries)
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
            elif entry.version is None and name != ".git":
                self.dirty_folders.watch(f"{folder}/{name}", folder)

    def save(self) -> None:
        """Call this once the bytes that a scan stored are safe."""
        if self._file and self.files_read >= _WORTH_SAVING and not self.pending:
            self.files_read = 0
            self._file.parent.mkdir(parents=True, exist_ok=True)
            draft = self._file.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps(self.listings, separators=(",", ":")))
            draft.replace(self._file)

    def _load(self) -> None:
        saved: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            saved = json.loads(self._file.read_bytes()) if self._file else {}
        for folder, (stamp, raw) in saved.items():
            entries = {
                name: Entry._make([*fields, version and Version(*version)])
                for name, (*fields, version) in raw.items()
            }
            self.set_listing(folder, Listing(stamp, entries))
            self.watch(folder)
            self.watch_entries(folder)


class _Scan:
    def __init__(self, tree: Tree, store: Store) -> None:
        self.tree = tree
        self.store = store
        self.changes = Changes()
        self.done: set[str] = set()
        self.found_links = False
        # To tell a left-out file that was renamed into view, by its inode and time.
        self.vanished: set[tuple[int, int]] = set()
        self.arrived: dict[Path, tuple[int, int]] = {}

    def run(self, check_cancelled: Callable[[], None]) -> Changes:
        tree, root = self.tree, str(self.tree.spec.root)
        written = tree.dirty_folders.drain()
        everything = written is None or tree.all_in_doubt or root not in tree.listings
        tree.all_in_doubt = False
        for folder in written or ():
            self._queue(folder)
        self._queue_changed({root, *(tree.listings if everything else tree.unwatched)})
        self._read_queued(check_cancelled)
        if self.found_links and not everything:
            self._queue_changed(tree.listings.keys() - self.done)
            self._read_queued(check_cancelled)
        self._uncover_renamed()
        return self.changes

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
            if folder not in self.done and self._is_covered(folder):
                self.done.add(folder)
                self._read(folder, deep=not shallow, silent=not reported)

    def _is_covered(self, folder: str) -> bool:
        if folder == str(self.tree.spec.root):
            return True
        parent, name = os.path.split(folder)
        listing = self.tree.listings.get(parent)
        entry = listing.entries.get(name) if listing else None
        return entry is not None and is_folder(entry.version)

    def _read(self, folder: str, *, deep: bool, silent: bool) -> None:
        self.tree.watch(folder)
        old = self.tree.listings.get(folder, Listing(_IN_DOUBT, {})).entries
        try:
            listing = self._list(folder, old)
        except (FileNotFoundError, NotADirectoryError):
            listing = Listing(_IN_DOUBT, {})
        except PermissionError:
            self.changes.uncovered.add(Path(folder))
            self.tree.unwatched.add(folder)
            return
        self.tree.set_listing(folder, listing)
        self.tree.watch_entries(folder)
        new = listing.entries
        deep |= _rules(old) != _rules(new)
        for name in old.keys() | new.keys():
            before, after = old.get(name), new.get(name)
            if before is after and not deep:
                continue
            path = os.path.join(folder, name)
            if not silent:
                self._compare(path, before, after)
            if after and is_folder(after.version):
                if deep or path not in self.tree.listings:
                    was_left_out = before is not None and before.version is None
                    self._queue(path, deep=deep, silent=silent or was_left_out)
            elif path in self.tree.listings:
                self._drop(path, is_gone=after is None or after.version is not None)

    def _list(self, folder: str, old: dict[str, Entry]) -> Listing:
        with open_folder(Path(folder)) as passage:
            descriptor = os.open(".", os.O_RDONLY, dir_fd=passage)
        try:
            stamp = _reliable_stamp(os.fstat(descriptor))
            names = os.listdir(descriptor)
            wanted = not_ignored(folder, names)
            entries = {}
            for name in names:
                if os.path.join(folder, name) not in self.tree.spec.hidden:
                    with suppress(FileNotFoundError):
                        entries[name] = self._entry(descriptor, name, old.get(name), name in wanted)
            return Listing(stamp, entries)
        finally:
            os.close(descriptor)

    def _entry(self, folder: int, name: str, old: Entry | None, wanted: bool) -> Entry:
        status = os.lstat(name, dir_fd=folder)
        if name == ".git":
            return Entry(_IN_DOUBT, status.st_ino, 0, False, None)
        stamp = _stamp(status)
        if old and old.stamp == stamp and wanted == (old.version is not None):
            return old
        version = None
        if stat.S_ISDIR(status.st_mode):
            has_room = (old and old.version) or self.tree.entry_count < _MAX_ENTRIES
            version = Version(status.st_mode) if wanted and has_room else None
        # A file that is changed and ignored by one command can still be taken back.
        elif (wanted or (old and old.version and old.stamp != stamp)) and self._fits(status, old):
            with suppress(OSError):
                stamp = _reliable_stamp(status)
                version = self.store(read_entry(folder, name))
                self.tree.files_read += 1
        linked = version is not None and not is_folder(version) and status.st_nlink > 1
        self.found_links |= linked and not (old and old.has_other_names)
        stamp = stamp if version else _stamp(status)
        return Entry(stamp, status.st_ino, status.st_mtime_ns, linked, version)

    def _fits(self, status: os.stat_result, old: Entry | None) -> bool:
        spec = self.tree.spec
        growth = status.st_size - (old.version.size if old and old.version else 0)
        if status.st_size > spec.max_file_bytes:
            return False
        return self.tree.byte_count + growth <= spec.max_bytes

    def _compare(self, name: str, before: Entry | None, after: Entry | None) -> None:
        old, new = (entry.version if entry else None for entry in (before, after))
        if (before and not old) or (after and not new):
            if is_folder(old) or not (before and after and before.stamp == after.stamp):
                self.changes.uncovered.add(Path(name))
            if before and not old and not (after and after.inode == before.inode):
                self.vanished.add((before.inode, before.modified))
        elif old != new:
            path = Path(name)
            self.changes.steps[path] = Step(old, new)
            if after:
                self.arrived[path] = (after.inode, after.modified)

    def _drop(self, folder: str, *, is_gone: bool) -> None:
        listing = self.tree.listings.get(folder)
        self.tree.set_listing(folder, None)
        for name, entry in listing.entries.items() if listing else ():
            path = os.path.join(folder, name)
            if is_gone:
                self._compare(path, entry, None)
            if is_folder(entry.version):
                self._drop(path, is_gone=is_gone)

    def _uncover_renamed(self) -> None:
        """Taking such a file away again would lose it, since its old name cannot be restored."""
        renamed = {path for path, identity in self.arrived.items() if identity in self.vanished}
        if renamed:
            self.changes.uncovered |= renamed
            self.changes.steps = {
                path: step
                for path, step in self.changes.steps.items()
                if renamed.isdisjoint([path, *path.parents])
            }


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
