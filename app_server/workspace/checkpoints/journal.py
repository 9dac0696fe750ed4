"""A turn's record while it is being written, and the calls that add to it."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from app_server.workspace.checkpoints.claims import Claims
from app_server.workspace.checkpoints.coverage import DERIVED
from app_server.workspace.checkpoints.record import Step, TurnChanges
from app_server.workspace.checkpoints.repository import Repository, Session
from app_server.workspace.checkpoints.scripts import Names, sources_in, targets_in
from app_server.workspace.checkpoints.tree import Difference, Tree
from app_server.workspace.encodings import encoding_of
from app_server.workspace.files import Change


@dataclass(eq=False)
class Journal:
    record: TurnChanges
    max_bytes: int = 0
    warn: Callable[[str], None] = lambda message: None
    # Paths where nothing was when the turn came, so that nothing is lost if they go again.
    born: set[str] = field(default_factory=set)
    is_unsaved: bool = False
    copied: Names = field(default_factory=Names)  # What its commands plainly copy or pack.
    # The names and sizes of files that went from folders which tools make again.
    _discarded: set[tuple[str, int]] = field(default_factory=set)
    _seen: tuple[str, int] | None = None  # The repository's epoch and our count of undos.

    def refresh(self, repository: Repository, undos: int) -> None:
        """A collection or an undo may have changed the record since it was last saved."""
        now = repository.epoch, undos
        if self._seen not in (None, now) and self.record.order:
            named = self.record.uncovered
            self.record = repository.load(self.record.turn_id) or self.record
            self.record.uncovered |= named - self.record.steps.keys()
        self._seen = now

    def save(self, session: Session) -> None:
        if self.is_unsaved:
            self._leave_copies_of_discarded()
            self.record.order = self.record.order or session.repository.count()
            session.save(self.record)
            self.is_unsaved = False

    def give_up(self, cause: str) -> None:
        """The record may name bytes that were never stored, so it goes back to the saved one."""
        self.record.expire()
        self._seen = "", 0
        self.warn(f"File changes cannot be recorded for undo: {cause}")

    def note_birth(self, path: str) -> None:
        if path not in self.record.steps and path not in self.record.uncovered:
            self.born.add(path)

    def add(self, path: str, difference: Difference, *, doubtful: bool = False) -> None:
        """A change that a scan found."""
        record, (before, after) = self.record, difference
        self.is_unsaved = True
        record.patched.discard(path)
        if before is None:
            self.note_birth(path)
        if difference.is_covered:
            record.add(path, Step(before and before.version, after and after.version))
            if doubtful and path in record.steps:
                record.doubtful.add(path)
        elif after is None and path in self.born:
            record.drop(path)
            record.uncovered.discard(path)
        else:
            record.uncovered.add(path)
            shrank = before and (after is None or after.size < before.size)
            if before and shrank and not before.version and (before.size or before.is_folder):
                self.lose(path, 0 if before.is_folder else before.size)

    def leave(self, path: str) -> None:
        """A change that cannot be taken back."""
        self.is_unsaved |= path not in self.record.uncovered
        self.record.uncovered.add(path)

    def lose(self, path: str, size: int, part: str | None = None) -> None:
        """`part` is the folder above it that is left out, if it is in one.

        What tools make again is no loss, unless the turn has first taken a copy of it.
        """
        top = part or path
        if path in self.born or os.path.basename(top) == ".git":
            return
        self.is_unsaved = True
        is_derived = os.path.basename(top) in DERIVED
        if not is_derived or self.copied.has(path) or self.copied.has_folder_of(path, top):
            self.record.lost.setdefault(path, size)
        elif size:
            self._discarded.add((os.path.basename(path), size))

    def _leave_copies_of_discarded(self) -> None:
        record = self.record
        for path in record.steps.keys() - record.patched if self._discarded else ():
            after = record.net(path).after
            if after and (os.path.basename(path), after.size) in self._discarded:
                record.uncovered.add(path)

    def add_patch(self, session: Session, done: Sequence[Change]) -> None:
        record = self.record
        for change in done:
            self.is_unsaved, path = True, str(change.path)
            if _was_transcoded(change):
                record.uncovered.add(path)
                continue
            if change.before is None:
                self.note_birth(path)
            if path not in record.steps:
                record.patched.add(path)
            record.add(path, session.store_step(change))
            if change.moved_from:
                record.moves.add((str(change.moved_from), path))


@dataclass(eq=False)
class Watch:
    """A command or a tool call, for as long as it may write."""

    journal: Journal
    script: str = ""
    saves_are_reported: bool = False
    # The editor's unsaved texts: a file that comes to hold one was saved by the user.
    typed: dict[Path, str] = field(default_factory=dict)
    trees: list[Tree] = field(default_factory=list)
    claims: Claims | None = None  # None if its writes cannot be observed.
    file: Path | None = None  # Tells other processes of it, and takes its keeper's notes.
    began: int = field(default_factory=time.time_ns)
    began_count: int = 0
    # Paths that are in doubt only because the user may have had time to save them.
    tentative: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.journal.copied.add(sources_in(self.script))

    @property
    def is_observed(self) -> bool:
        return self.claims is not None and not self.claims.is_incomplete

    def names(self, path: str) -> bool:
        """Whether the script plainly writes this path."""
        return self._targets.has(path)

    @cached_property
    def _targets(self) -> Names:
        names = Names()
        names.add(targets_in(self.script))
        return names


def _was_transcoded(change: Change) -> bool:
    """An editor saved a buffer in an encoding that we lack, so its old bytes are unknown."""
    before, after = change.before, change.after
    if not (change.by_editor and before and after) or before.data.isascii():
        return False
    return not after.data.isascii() and encoding_of(before.data) != encoding_of(after.data)
