"""Finishes the records of calls that were running when their server was killed. It blocks."""

import fcntl
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from app_server.workspace.checkpoints.authors import (
    Attribution,
    Differences,
    Elsewhere,
    doubt_contested,
    name_unseen_writes,
)
from app_server.workspace.checkpoints.claims import Claims
from app_server.workspace.checkpoints.journal import Journal, Watch
from app_server.workspace.checkpoints.listings import Listing, read_listings
from app_server.workspace.checkpoints.record import TurnChanges, folders_above, is_among
from app_server.workspace.checkpoints.repository import Repository
from app_server.workspace.checkpoints.running import Call, calls_in, key_of, saved_elsewhere
from app_server.workspace.checkpoints.tree import Difference, Tree, TreeSpec

HEARTBEAT_SECONDS = 1  # How often the file of a call that no keeper observes is touched.

NewTree = Callable[[TreeSpec, dict[str, Listing]], Tree]


def finish_records(repository: Repository, folder: Path, new_tree: NewTree) -> None:
    """`folder` is the dead process's. The caller holds the repository."""
    if not (calls := list(calls_in(folder))):
        return
    ended = max(map(_end_of, calls))
    with ExitStack() as stack, repository.session() as session:
        trees = {}
        for spec in {spec for call in calls for spec in call.specs}:
            trees[spec] = new_tree(spec, read_listings(folder / key_of(spec)))
            stack.callback(trees[spec].dirty_folders.close)
        journals: dict[str, Journal] = {}
        watches = []
        for call in calls:
            if call.turn_id not in journals:
                record = repository.load(call.turn_id) or TurnChanges(call.thread_id, call.turn_id)
                journals[call.turn_id] = Journal(record)
            watches.append(_watch_of(call, journals[call.turn_id], trees))
        saved = {path for call in calls for path in saved_elsewhere(call.notes)}
        elsewhere = Elsewhere(set(), set(), set(), saved)
        attribution = Attribution(watches, Counter(), {}, lambda: elsewhere)
        for tree in trees.values():
            _assign(
                tree.scan(session.store, lambda: None, repository.room()), tree, attribution, ended
            )
        for watch in watches:
            if watch.claims:
                name_unseen_writes(watch, watch.claims)
                doubt_contested(watch.journal, watch.claims)
            watch.journal.save(session)


def _assign(found: Differences, tree: Tree, attribution: Attribution, ended: int) -> None:
    """The user may have gone on working between the time when the calls `ended` and this scan."""
    watches, later = attribution.watches, set[str]()
    for watch in watches:
        for path in _overtaken(watch, tree, ended):
            later.add(path)
            if path not in found and path not in watch.journal.record.steps:
                watch.journal.leave(path)  # No scan saw what the command wrote there.
    later |= {path for path in found if _changed_after(path, ended)}

    def may_be_theirs(path: str, difference: Difference) -> bool:
        if _is_recorded(path, difference, watches):
            return False
        if path not in later:
            return True
        if _is_put_aside(path, difference, watches):
            return False
        return any(_concerns(watch, path, difference) for watch in watches)

    theirs = {path: each for path, each in found.items() if may_be_theirs(path, each)}
    attribution.assign(tree, theirs)
    for record in (watch.journal.record for watch in watches):
        record.doubtful |= later & theirs.keys() & record.steps.keys()


def _overtaken(watch: Watch, tree: Tree, ended: int) -> Iterator[str]:
    """The files that a command wrote, and that have since been changed or taken away."""
    claims = watch.claims
    for path in filter(claims.leaves_a_file, claims.live) if claims else ():
        is_in_view = is_among(path, (tree.root,)) and not tree.left_out_part(path)
        if is_in_view and (_changed_after(path, ended) or _may_have_gone_after(path, ended)):
            yield path


def _end_of(call: Call) -> int:
    """A keeper holds its notes until it has ended the command, which takes it a moment."""
    with call.notes.open("rb") as notes:
        fcntl.flock(notes, fcntl.LOCK_EX)
        slack = 0 if call.observed else 2 * HEARTBEAT_SECONDS * 10**9
        return os.fstat(notes.fileno()).st_mtime_ns + slack


def _watch_of(call: Call, journal: Journal, trees: dict[TreeSpec, Tree]) -> Watch:
    watch = Watch(journal, call.script, trees=[trees[x] for x in call.specs], began=call.began)
    if call.observed:
        watch.claims = Claims(call.notes)
        watch.claims.read()
        for path in watch.claims.born:
            journal.note_birth(path)
        for path in watch.claims.live.keys() & journal.record.steps.keys():
            watch.claims.live[path].first = None  # The tree has been scanned since that note.
    return watch


def _concerns(watch: Watch, path: str, difference: Difference) -> bool:
    return watch.claims.covers(path, difference) if watch.claims else watch.names(path)


def _is_recorded(path: str, difference: Difference, watches: Sequence[Watch]) -> bool:
    """The process may have died between saving a record and saving the tree."""
    after = difference.after and difference.after.version
    records = (watch.journal.record for watch in watches)
    return difference.is_covered and any(
        path in record.steps and record.net(path).after == after for record in records
    )


def _is_put_aside(path: str, difference: Difference, watches: Sequence[Watch]) -> bool:
    """Whether a recorded change has gone again, as by `git stash`. It may yet come back."""
    after = difference.after
    records = (watch.journal.record for watch in watches)
    return any(
        path in record.steps and (after is None or after.version == record.net(path).before)
        for record in records
    )


def _may_have_gone_after(path: str, time: int) -> bool:
    with suppress(OSError):
        nearest = next(filter(os.path.lexists, (path, *folders_above(path))))
        return nearest != path and os.lstat(nearest).st_ctime_ns > time
    return False


def _changed_after(path: str, time: int) -> bool:
    with suppress(OSError):
        return not os.path.isdir(path) and os.lstat(path).st_ctime_ns > time
    return False
