"""Keeps the repository within its cap, and rid of what was deleted or damaged. It all blocks."""

import fcntl
import re
import shutil
from collections.abc import Callable
from contextlib import suppress

from app_server.workspace.checkpoints.record import TurnChanges
from app_server.workspace.checkpoints.repository import CheckpointError, Repository, Saved, Session
from app_server.workspace.files import Content

_DUE = "collection-due"
_IN_USE = "refs/in-use"


def request_collection(repository: Repository) -> None:
    (repository.git_dir / _DUE).touch()


def is_requested(repository: Repository) -> bool:
    return (repository.git_dir / _DUE).exists()


def is_too_large(repository: Repository, max_bytes: int) -> bool:
    """A collection leaves at most half, and the next scan of a tree may add a quarter."""
    counts = repository.run("count-objects", "-v")
    kibibytes = sum(map(int, re.findall(r"^size\S*: (\d+)", counts, re.MULTILINE)))
    return kibibytes * 1024 > max_bytes * 5 // 8


def collect(
    repository: Repository, max_bytes: int | None, in_use: set[str], warn: Callable[[str], None]
) -> str | None:
    """Gives the new epoch, in which the blobs `in_use` are still there unless it is empty.

    None if it has to wait for a process that holds the store.
    """
    with suppress(BlockingIOError), repository.lock("lock", fcntl.LOCK_EX | fcntl.LOCK_NB):
        repository.start_epoch()
        repository.sweep()
        for folder in (repository.listings, *repository.folder.glob("new-*")):
            shutil.rmtree(folder, ignore_errors=True)
        try:
            _prune(repository, max_bytes, in_use)
        except CheckpointError:
            repository.sweep()
            if damaged := _rebuild(repository):
                warn(f"Damaged checkpoints were removed, so {damaged} turn(s) cannot be undone.")
            _prune(repository, max_bytes, set())
            return ""
        return repository.epoch
    return None


def _prune(repository: Repository, max_bytes: int | None, in_use: set[str]) -> None:
    with repository.session() as session:
        if max_bytes:
            _expire_beyond(repository, session, max_bytes // 4)
        session.keep(_IN_USE, in_use)
    with repository.lock("writers", fcntl.LOCK_SH):
        repository.run("gc", "--quiet", "--prune=now")
    (repository.git_dir / _DUE).unlink(missing_ok=True)


def _expire_beyond(repository: Repository, session: Session, budget: int) -> None:
    """What an undo has removed may exist nowhere else, so those turns are the last to go."""
    turns = [(session.summary(x.commit), x.commit) for x in repository.turns()]
    if sum(summary.size for summary, _ in turns) <= budget:
        return
    ranked = [(bool(session.record(commit).undone), summary, commit) for summary, commit in turns]
    for _, summary, commit in sorted(ranked, reverse=True):
        if summary.size <= budget:
            budget -= summary.size
        else:
            record = session.record(commit)
            record.expire()
            session.save(record, summary.saved)


def _rebuild(repository: Repository) -> int:
    """Copy what can be read to a new repository, and count the turns that could not be."""
    draft = repository.draft()
    try:
        with repository.session() as old, draft.session() as new:
            copied = [_copy(turn, old, new, repository.room) for turn in repository.turns()]
        discarded = repository.git_dir.rename(draft.git_dir.with_suffix(".old"))
        draft.git_dir.rename(repository.git_dir)
        shutil.rmtree(discarded)
    finally:
        shutil.rmtree(draft.git_dir, ignore_errors=True)
    return copied.count(False)


def _copy(turn: Saved, old: Session, new: Session, room: Callable[[], int]) -> bool:
    try:
        record, rank = old.record(turn.commit), old.summary(turn.commit).saved
    except CheckpointError:
        return False
    if sum(record.blob_sizes().values()) > room():
        raise CheckpointError("the disk has too little room to tidy the checkpoints")
    whole = _copy_blobs(record, old, new)
    if not whole:
        record.expire()
    new.save(record, rank)
    return whole


def _copy_blobs(record: TurnChanges, old: Session, new: Session) -> bool:
    try:
        for blob in record.blob_sizes():
            if new.store(Content(old.read(blob), 0o100644)).blob != blob:
                return False
    except CheckpointError:
        return False
    return True
