"""Decides whose each change is that a scan has found, and adds it to that turn's journal.

A sandboxed command on Linux has its own writes observed, so nothing else is taken for its work. For
any other call the evidence is what editors say that they saved, and what other turns have recorded.
Where two authors remain possible, the change is recorded as doubtful.
"""

import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from app_server.workspace.checkpoints.claims import Claims, Note
from app_server.workspace.checkpoints.journal import Journal, Watch
from app_server.workspace.checkpoints.record import Version, folders_above, is_among
from app_server.workspace.checkpoints.tree import Difference, Tree
from app_server.workspace.files import read_content
from app_server.workspace.presentation import text_of

# Of a command whose writes are not observed. A tool call has no script, and may do anything.
_MAY_MOVE = re.compile(r"\b(mv|move|rename)\b|^$")
_CLOCK_TICK = 20_000_000
_HISTORY = re.compile(r"/\.git/(HEAD|packed-refs|refs/.*)$")

Differences = Mapping[str, Difference]


class Elsewhere(NamedTuple):
    """What other server processes have done, or are doing, while a call ran."""

    written: set[tuple[str, Version | None]]
    claimed: set[str]
    unobserved_roots: set[str]
    # By their editors. No scan came just before, so the call may have written such a file too.
    saved: set[str]


@dataclass
class Attribution:
    """Of one scan of every watched tree."""

    watches: Sequence[Watch]
    events: Counter[str]  # Writes that inotify counted and no observed command explains.
    saves: Mapping[str, str]  # The texts that editors have said they are saving.
    look_elsewhere: Callable[[], Elsewhere]

    def assign(self, tree: Tree, differences: Differences) -> None:
        mine: dict[Watch, list[str]] = {w: [] for w in self.watches if tree in w.trees}
        for path, difference in differences.items() if mine else ():
            authors, doubtful = self._observed_authors(path, difference)
            for watch in authors if doubtful and difference.after is None else ():
                # What someone else had just written there went before any scan saw it.
                size = difference.before.size if difference.before else 0
                watch.journal.record.lost.setdefault(path, size)
            if not authors:
                authors, doubtful = self._possible_authors(path, difference)
            for watch in authors:
                if watch in mine:
                    watch.journal.add(path, difference, doubtful=doubtful)
                    mine[watch].append(path)
        for watch, paths in mine.items():
            _link_renames(watch, {path: differences[path] for path in paths})

    def _observed_authors(self, path: str, difference: Difference) -> tuple[list[Watch], bool]:
        authors: dict[Journal, Watch] = {}
        came_second, contradicted = [], False
        for watch in self.watches:
            if watch.claims and watch.claims.covers(path, difference):
                authors[watch.journal] = watch
                came_second.append(watch.claims.came_second(path, difference))
                contradicted |= watch.claims.contradicts(path, difference)
        contested = len(authors) > 1 or self.events.get(path) or all(came_second) or contradicted
        doubtful = contested and not any(entry and entry.is_folder for entry in difference)
        return list(authors.values()), bool(doubtful)

    def _possible_authors(self, path: str, difference: Difference) -> tuple[list[Watch], bool]:
        blind = [w for w in self.watches if not w.is_observed and _sees(w, path)]
        if not blind or self._is_the_users_save(path, blind):
            return [], False
        after = difference.after and difference.after.version
        if path in self._elsewhere.claimed or (path, after) in self._elsewhere.written:
            return [], False
        naming = [watch for watch in blind if watch.names(path)]
        authors = list({watch.journal: watch for watch in naming or blind}.values())
        has_rival = not naming and is_among(path, self._elsewhere.unobserved_roots)
        if len(authors) > 1 or has_rival or path in self.saves or path in self._elsewhere.saved:
            for watch in authors:
                watch.tentative.discard(path)
            return authors, True
        [watch] = authors
        if naming or watch.saves_are_reported:
            return authors, False
        if path not in watch.journal.record.doubtful:
            watch.tentative.add(path)
        return authors, True

    def _is_the_users_save(self, path: str, watches: Sequence[Watch]) -> bool:
        typed = (watch.typed.get(Path(path)) for watch in watches if watch.typed)
        texts = {self.saves.get(path), *typed} - {None}
        with suppress(OSError):
            if texts and (content := read_content(Path(path))):
                return text_of(content) in texts
        return False

    @cached_property
    def _elsewhere(self) -> Elsewhere:
        return self.look_elsewhere()


def doubt_contested(journal: Journal, claims: Claims) -> None:
    while claims.contested:
        path, journal.is_unsaved = claims.contested.pop(), True
        if path in journal.record.steps:
            journal.record.doubtful.add(path)
        elif not os.path.lexists(path):  # It has gone again, with what the other wrote.
            journal.record.lost.setdefault(path, 0)
            journal.record.doubtful |= {to for to, was in claims.origins.items() if was == path}


def name_writes_now_in_view(watch: Watch) -> None:
    """List the recent files of folders that have come into view, and that no scan could compare."""
    for tree in watch.trees:
        for folder in tree.newly_in_view & tree.listings.keys():
            for name, entry in tree.listings[folder].entries.items():
                if not entry.is_folder and entry.modified > watch.began - _CLOCK_TICK:
                    watch.journal.leave(f"{folder}/{name}")


def name_unseen_writes(watch: Watch, claims: Claims) -> None:
    """List what a command has changed where no scan looks, such as deep in a bulk folder."""
    journal = watch.journal
    for path, claim in claims.live.items():
        if (note := claim.first) is None:
            continue
        tree = next((tree for tree in watch.trees if is_among(path, (tree.root,))), None)
        part = tree.left_out_part(path) if tree else path
        is_unseen = part is None and note.inode and tree and not tree.entry(path)
        if is_unseen and not (stat.S_ISDIR(note.mode) or claim.former or claims.origin_of(path)):
            # It went with a folder that was left out. Or else someone made it, and the command
            # removed it, between two scans.
            part = next((x for x in folders_above(path) if x in journal.record.uncovered), path)
        if part is None or (part.endswith("/.git") and not _HISTORY.search(path)):
            continue
        is_listed = is_among(part, journal.record.uncovered)
        could_be_lost = stat.S_ISREG(note.mode) and note.size
        if (is_listed and not could_be_lost) or (size := _size_if_changed(note)) is None:
            continue
        if not is_listed:
            journal.leave(part)
        if could_be_lost and size < note.size:
            # What is taken out of a folder that tools make again is no longer theirs to make.
            came_into_view = tree and claim.moved_to and not tree.left_out_part(claim.moved_to)
            journal.lose(path, note.size, None if came_into_view else part)


def _size_if_changed(note: Note) -> int | None:
    try:
        now = os.lstat(note.path)
    except OSError:
        return 0 if note.inode else None
    was = note.inode, note.mode, note.size, note.modified
    return None if (now.st_ino, now.st_mode, now.st_size, now.st_mtime_ns) == was else now.st_size


def _sees(watch: Watch, path: str) -> bool:
    return is_among(path, [tree.root for tree in watch.trees])


def _link_renames(watch: Watch, differences: Differences) -> None:
    """A file whose old name cannot be restored is left under its new one, as its only copy."""
    journal, record = watch.journal, watch.journal.record
    left = {
        before.inode: (path, before)
        for path, (before, after) in differences.items()
        if before and not (after and after.inode == before.inode)
    }
    may_have_moved = not watch.is_observed and bool(_MAY_MOVE.search(watch.script))
    stranded: set[str] = set()
    could_have_renamed = watch.claims.origins if watch.claims and watch.is_observed else True
    for path in sorted(differences) if could_have_renamed else ():
        before, after = differences[path]
        if not (watch.is_observed or after is None or after.version) and after.is_folder:
            journal.lose(path, 0)  # Nothing says what went from it.
        if after is None or (before and before.inode == after.inode):
            continue
        origin = watch.claims.origin_of(path) if watch.claims else None
        if origin is None and not watch.is_observed and after.inode in left:
            name, was = left[after.inode]
            # An inode is soon used again, but then with another time.
            if was.modified == after.modified or may_have_moved:
                origin = name
        if origin is None:
            is_old = after.modified < watch.began - _CLOCK_TICK
            from_out_of_view = is_old and may_have_moved
        else:
            # A folder that was made again under its old name has no step.
            is_refilled = after.is_folder and any(origin in x.listings for x in watch.trees)
            is_known = (origin in record.steps or is_refilled) and origin not in record.uncovered
            is_new = is_among(origin, journal.born) and not is_among(origin, record.uncovered)
            from_out_of_view = not (is_known or is_new or origin in journal.born or origin == path)
            if is_known and not after.is_folder:
                record.moves.add((origin, path))
        if from_out_of_view or (stranded and is_among(path, stranded)):
            stranded.add(path)
            journal.born.discard(path)
            journal.leave(path)
