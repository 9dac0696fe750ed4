"""What each server process keeps on disk of the calls that it is watching. Every call here blocks.

It lets another process tell this one's writes from its own, and finish the record if this one is
killed. A process has a folder, which it keeps locked, with each tree as last scanned, and for each
call a description, its keeper's notes, and the paths that other processes' editors have saved.
"""

import fcntl
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from app_server.workspace.checkpoints.claims import Claims
from app_server.workspace.checkpoints.journal import Watch
from app_server.workspace.checkpoints.listings import to_line
from app_server.workspace.checkpoints.record import is_among
from app_server.workspace.checkpoints.tree import Tree, TreeSpec

_LEAST_WORTH_REWRITING = 1 << 20
_SAVES = ".saves"


class Call(NamedTuple):
    thread_id: str
    turn_id: str
    script: str
    observed: bool
    began: int
    specs: list[TreeSpec]
    notes: Path


def key_of(spec: TreeSpec) -> str:
    facts = ("zones", *spec._replace(hidden=frozenset()), sorted(spec.hidden))
    return hashlib.sha256(repr(facts).encode()).hexdigest()


class Running:
    def __init__(self, folder: Path) -> None:
        self._all = folder
        self._name = secrets.token_hex(8)
        self._lock: int | None = None
        self._room_to_amend: dict[Tree, int] = {}

    def announce(self, watch: Watch) -> None:
        notes = watch.file
        assert notes
        os.close(os.open(notes, os.O_WRONLY | os.O_CREAT, 0o600))
        record = watch.journal.record
        specs = [(tree.root, sorted(tree.spec.hidden), *tree.spec[2:]) for tree in watch.trees]
        facts = record.thread_id, record.turn_id, watch.script, bool(watch.claims), watch.began
        notes.with_suffix(".call").write_text(json.dumps([*facts, specs]))

    def new_notes(self) -> Path:
        return self._own / f"{secrets.token_hex(8)}.notes"

    def withdraw(self, watch: Watch) -> None:
        if watch.file:
            watch.file.with_suffix(".call").unlink(missing_ok=True)
            watch.file.with_suffix(_SAVES).unlink(missing_ok=True)
            watch.file.unlink(missing_ok=True)

    def keep(self, tree: Tree) -> None:
        """Call this once the bytes and the changes that a scan found are safe."""
        amendments, tree.amendments = tree.amendments, {}
        room = self._room_to_amend.get(tree, 0)
        if room > 0 and not amendments:
            return
        file = self._own / key_of(tree.spec)
        if room <= 0:
            size = file.with_suffix(".draft").write_bytes(to_line(tree.listings))
            file.with_suffix(".draft").replace(file)
            self._room_to_amend[tree] = max(size, _LEAST_WORTH_REWRITING)
        else:
            with file.open("ab") as lines:
                self._room_to_amend[tree] -= lines.write(to_line(amendments))

    def share(self, tree: Tree, folder: Path) -> None:
        """Leave a copy of the tree's listings in `folder`, for a later process to start from."""
        folder.mkdir(parents=True, exist_ok=True)
        draft = shutil.copyfile(self._own / key_of(tree.spec), self._own / "shared.draft")
        draft.replace(folder / key_of(tree.spec))

    def drop(self, tree: Tree) -> None:
        if self._room_to_amend.pop(tree, None) is not None:
            (self._own / key_of(tree.spec)).unlink(missing_ok=True)

    def calls_elsewhere(self) -> Iterator[Call]:
        for folder in self._others():
            yield from calls_in(folder)

    def tell_of_save(self, path: str) -> None:
        """Leave word with the other processes' calls, where it outlasts this process."""
        for call in self.calls_elsewhere():
            if is_among(path, [str(spec.root) for spec in call.specs]):
                with suppress(FileNotFoundError), call.notes.with_suffix(_SAVES).open("ab") as file:
                    file.write(os.fsencode(path) + b"\0")

    def abandoned(self) -> Iterator[Path]:
        """The folders of processes that have died. Each is removed once it has been dealt with."""
        for folder in self._others():
            try:
                descriptor = os.open(folder, os.O_RDONLY)
            except FileNotFoundError:
                continue
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            else:
                try:
                    yield folder
                finally:
                    shutil.rmtree(folder, ignore_errors=True)
            finally:
                os.close(descriptor)

    def close(self) -> None:
        if self._lock is not None:
            shutil.rmtree(self._own, ignore_errors=True)
            os.close(self._lock)

    def _others(self) -> list[Path]:
        with suppress(FileNotFoundError):
            names = os.listdir(self._all)
            return [self._all / x for x in names if x != self._name and not x.startswith(".")]
        return []

    @cached_property
    def _own(self) -> Path:
        """It is locked before it gets its name, or it could be taken for a dead process's."""
        draft = self._all / f".{self._name}"
        draft.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(draft, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        return draft.rename(self._all / self._name)


def calls_in(folder: Path) -> Iterator[Call]:
    for file in folder.glob("*.call"):
        with suppress(OSError, ValueError):  # It has just ended, or had not quite begun.
            thread_id, turn_id, script, observed, began, trees = json.loads(file.read_bytes())
            specs = [TreeSpec(Path(x[0]), frozenset(x[1]), x[2], x[3]) for x in trees]
            notes = file.with_suffix(".notes")
            yield Call(thread_id, turn_id, script, observed, began, specs, notes)


def claimed_by(call: Call) -> set[str]:
    claims = Claims(call.notes)
    with suppress(FileNotFoundError):
        claims.read()
    return set(claims.live)


def saved_elsewhere(notes: Path) -> set[str]:
    """What the editors of other processes have saved since the call with these notes began."""
    with suppress(FileNotFoundError):
        return set(os.fsdecode(notes.with_suffix(_SAVES).read_bytes()).split("\0")[:-1])
    return set()
