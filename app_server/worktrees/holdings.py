"""Finds out what a worktree holds that its checkout has not been given. It blocks.

The files decide, and not git's index or a record of turns, so it does not matter who wrote them or
whether a server was killed meanwhile.
"""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from app_server.workspace.checkpoints.record import folders_above, is_among
from app_server.workspace.files import open_folder, read_entry
from app_server.worktrees.bases import present_bases
from app_server.worktrees.checkout import Checkout
from app_server.worktrees.copying import KEPT_MODE_BITS
from app_server.worktrees.git import GitError
from app_server.worktrees.lineage import Lineage, read_lineage, switches
from app_server.worktrees.lost_applies import forget_lost_applies
from app_server.worktrees.records import Ledger, Start, Step, Version, Versions
from app_server.worktrees.worktree import Worktree, blob_digest, version_of

# Running code or its tests leaves these behind, and nobody keeps work in them.
_CACHES = frozenset({"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"})
_CHUNK = 1 << 20


@dataclass
class Holdings:
    start: Start
    ledger: Ledger
    lineage: Lineage
    bases: Versions  # The ledger's, as git has moved them on.
    files: dict[str, Version] = field(default_factory=dict)  # Without new ones that are ignored.
    changes: dict[str, Step] = field(default_factory=dict)
    # What was written where git ignores it. A new folder stands for all in it.
    ignored: list[str] = field(default_factory=list)
    commits: int = 0

    @property
    def unsaved(self) -> list[str]:
        """The paths whose present state is neither in the checkout nor on a branch."""
        kept = self.ledger.kept.files if self.ledger.kept else {}
        changed = (x for x, step in self.changes.items() if x not in kept or kept[x] != step.after)
        return sorted([*changed, *self.ignored])

    @property
    def holds_work(self) -> bool:
        return bool(self.unsaved or self.commits)


def read_holdings(worktree: Worktree, named: Collection[str] = ()) -> Holdings:
    """An ignored file or folder that is itself `named` counts as any other."""
    start, ledger = worktree.start(), worktree.ledger()
    checkout = Checkout(worktree, start)
    if ledger.kept and not _is_on_a_branch(worktree, ledger.kept.commit):
        ledger.kept = None
    forget_lost_applies(worktree, start, ledger, checkout)
    lineage = read_lineage(worktree, start, ledger, checkout)
    bases = present_bases(worktree, start, ledger, lineage)
    holdings = Holdings(start, ledger, lineage, bases)
    wanted = worktree.git.ignored(named)
    _walk(worktree, holdings, wanted)
    for path in sorted({*start.files, *bases, *holdings.files}):
        if (base := start.base(path, bases)) != (now := holdings.files.get(path)):
            holdings.changes[path] = Step(path, base, now)
    # The walk has asked about the new paths. These two kinds were known, and yet may be ignored.
    known = {*start.included, *(bases.keys() - start.files.keys())}
    present = (x for x in known & holdings.changes.keys() if not is_among(x, wanted))
    for path in worktree.git.ignored(x for x in present if _has_no_link_above(worktree.root, x)):
        del holdings.changes[path]
        holdings.ignored.append(path)
    holdings.ignored.sort()
    left_behind = (switch.old for switch in switches(start) if switch.was_detached)
    if tips := {lineage.tips[0], *left_behind} - {start.head}:
        others = ("--not", start.head, "--branches", "--tags", "--remotes")
        count = worktree.git.line("rev-list", "--count", "--ignore-missing", *tips, *others)
        holdings.commits = int(count)
    return holdings


def _is_on_a_branch(worktree: Worktree, commit: str) -> bool:
    """The user may have deleted the one that kept the work, and git may have dropped the commit."""
    with suppress(GitError):
        return bool(worktree.git.run("for-each-ref", "--count=1", "--contains", commit))
    return False


def _walk(worktree: Worktree, holdings: Holdings, wanted: set[str]) -> None:
    """A level at a time, so that git is asked seldom and no ignored folder is entered."""
    known = {*holdings.start.files, *holdings.bases, *wanted}
    for parent in {path.rpartition("/")[0] for path in known}:
        known.update((parent, *folders_above(parent)))
    level, inodes = [""], {"": worktree.root.stat().st_ino}
    while level:
        found = {x: status for folder in level for x, status in _entries(worktree.root, folder)}
        new = {x for x in found.keys() - known if not is_among(x, wanted)}
        left_out = {x for x in found if x.rpartition("/")[2].lower() == ".git"}
        left_out |= worktree.git.ignored(new - left_out)
        holdings.ignored += (x for x in left_out if _is_work(worktree.root, x, holdings.ledger))
        level = []
        for path in found.keys() - left_out:
            if stat.S_ISDIR(found[path].st_mode):
                level.append(path)
                inodes[path] = found[path].st_ino
            elif _is_untouched(path, found[path], holdings.start, inodes):
                holdings.files[path] = Version(*holdings.start.files[path][:2])
            elif version := _version(worktree.root, path, found[path], holdings.start):
                holdings.files[path] = version


def _entries(root: Path, folder: str) -> Iterator[tuple[str, os.stat_result]]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(root / folder) as entries:
        for entry in entries:
            path = f"{folder}/{entry.name}" if folder else entry.name
            with suppress(FileNotFoundError):
                if path != ".git":
                    yield path, entry.stat(follow_symlinks=False)


def _is_untouched(path: str, status: os.stat_result, start: Start, inodes: dict[str, int]) -> bool:
    if (entry := start.files.get(path)) is None:
        return False
    (began, ended), folder = (
        (entry[2], entry[2]) if entry[2] else start.period,
        path.rpartition("/")[0],
    )
    return began <= status.st_ctime_ns <= ended and start.folders[folder] == inodes[folder]


def _version(root: Path, path: str, status: os.stat_result, start: Start) -> Version | None:
    """None for what is neither a file nor a link, such as a socket."""
    file = root / path
    with suppress(FileNotFoundError), open_folder(file.parent) as folder:
        if stat.S_ISLNK(status.st_mode):
            return version_of(read_entry(folder, file.name), start)
        if stat.S_ISREG(status.st_mode):
            digest, flags = blob_digest(status.st_size, start.head), os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(file.name, flags, dir_fd=folder), "rb") as opened:
                while chunk := opened.read(_CHUNK):
                    digest.update(chunk)
            return Version(status.st_mode & KEPT_MODE_BITS, digest.hexdigest())
    return None


def _is_work(root: Path, path: str, ledger: Ledger) -> bool:
    """Whether an ignored path holds a file that is newer than the set-up, and is no mere cache."""
    since = max(ledger.furnished.get(each, 0) for each in (path, *folders_above(path)))
    # A cache may ignore its own files, and then `path` is one of those.
    pending = [str(root / path)] if _CACHES.isdisjoint(path.split("/")) else []
    while pending:
        if os.path.basename(each := pending.pop()) in _CACHES:
            continue
        try:
            if stat.S_ISDIR((status := os.lstat(each)).st_mode):
                pending += (f"{each}/{name}" for name in os.listdir(each))
            elif status.st_ctime_ns > since:
                return True
        except FileNotFoundError:
            continue
        except OSError:
            return True  # What cannot be seen may be anything.
    return False


def _has_no_link_above(root: Path, path: str) -> bool:
    """Git refuses to speak of any other path."""
    parent = (root / path).parent
    return os.path.realpath(parent) == str(parent)
